"""Writes a world as a draft, compiles the draft, and plays both."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from narrative_assets.conversion.converter import Conversion
from narrative_assets.conversion.drafting.folding import folded, is_compiled
from narrative_assets.conversion.drafting.losses import report_losses
from narrative_assets.conversion.drafting.names import Names
from narrative_assets.conversion.drafting.notation import Inexpressible, nudge_of
from narrative_assets.conversion.drafting.outline import as_written
from narrative_assets.conversion.drafting.replay import first_difference
from narrative_assets.conversion.drafting.writer import DraftWriter
from narrative_assets.engine.reference import initial_state, select
from narrative_assets.errors import NarrativeError
from narrative_assets.reading import load
from narrative_assets.storyworld.diagnostics import ROOT, Findings, StoryworldError, quoted
from narrative_assets.storyworld.model import World, scene_of


class _Attempt(NamedTuple):
    data: bytes
    findings: Findings
    plays_alike: bool


def to_draft(world: World) -> Conversion:
    """Write a world as an indented draft, and report what the draft lacks or plays differently.

    Raises NarrativeError, naming the cause, if the world cannot be written as a draft at all.
    """
    opening = select(world, initial_state(world)) if world.start is None else None
    start = opening.id if opening else world.start
    if start is None:
        raise NarrativeError("This world cannot be written as a draft: nothing can be selected at its start.")
    started = msgspec.structs.replace(world, start=start)
    attempt = None
    if is_compiled(world):
        # A compiled world that was edited since may no longer fold. It is then written as it stands, and that is said.
        with suppress(Inexpressible, StoryworldError):
            attempt = _attempt(world, folded(started), is_folded=True)
    if attempt is None or not attempt.plays_alike:
        try:
            attempt = _attempt(world, as_written(started), is_folded=False)
        except Inexpressible as cause:
            raise NarrativeError(f"This world cannot be written as a draft: {cause}.") from None
        except StoryworldError as error:
            cause_found = error.diagnostics[0].message
            raise NarrativeError(f"This world cannot be written as a draft: {cause_found}.") from None
        if is_compiled(world) and (copy := next((e.id for e in world.encounters if scene_of(e.id) != e.id), None)):
            message = f"copies such as {quoted(copy)} do not fold back into one text, so each is a scene of its own"
            attempt.findings.add("conversion-changes", ("encounters",), message)
    return Conversion(attempt.data, attempt.findings.diagnostics())


def _attempt(world: World, outline: World, is_folded: bool) -> _Attempt:
    names, pushes = Names(outline, is_folded), _pushes(outline)
    # The compiler turns a nudge that could pass the bound into a blend. That must be just where this world has one.
    is_uniform = len({push[:2] for push in pushes}) == len(pushes)
    for is_bounded in (True, False) if is_uniform else (False,):
        findings = Findings()
        draft = DraftWriter(outline, names, findings, world).draft(is_bounded)
        data = msgspec.json.format(msgspec.json.encode(draft), indent=2) + b"\n"
        compiled = load(data)
        named = {(names.cells[cell], is_up, is_blend) for cell, is_up, is_blend in pushes}
        if _pushes(compiled) <= named:
            break
    report_losses(world, names, findings)
    scenes = {each.id: names.scenes[scene_of(each.id) if is_folded else each.id] for each in world.encounters}
    difference = first_difference(world, compiled, scenes, names.cells)
    if difference:
        place = next((("encounters", n) for n, e in enumerate(world.encounters) if e.id == difference.encounter), ROOT)
        findings.add("conversion-changes", place, f"the draft plays differently: {difference.cause}")
    return _Attempt(data, findings, difference is None)


def _pushes(world: World) -> set[tuple[tuple[str, ...], bool, bool]]:
    """List each value that is nudged, whether up, and whether as a blend toward the bound."""
    nudges = (nudge_of(effect) for effect in {e for reaction in world.reactions() for e in reaction.effects})
    return {(nudge.cell, nudge.amount > 0, nudge.is_blend) for nudge in nudges if nudge and nudge.amount}
