"""Converts a world, and then plays both to see that nothing has changed."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from narrative_assets.conversion.declarations import Declarations, unused_name
from narrative_assets.conversion.lowering import RESERVED_VALUE, Lowering
from narrative_assets.engine.program import Program
from narrative_assets.engine.reference import evaluate, initial_state, select
from narrative_assets.engine.rehearsal import run_plays
from narrative_assets.reading import load
from narrative_assets.storyworld.diagnostics import ROOT, Diagnostic, Findings, quoted
from narrative_assets.storyworld.model import Effect, Extras, SetProperty, SetSpool, Spool, World
from narrative_assets.storyworld.rewrite import rewritten
from narrative_assets.storyworld.schema import fits_key
from narrative_assets.storyworld.scripts import BOUND, Event, Pointer
from narrative_assets.storyworld.writer import editor_json

_CHECKED_PLAYS = 200
_LOSSY_CODES = ("ignored-key", "unknown-member", "editor-misreads", "script-coerced")


@dataclass(frozen=True)
class Conversion:
    """A converted world. `data` is the file, as indented JSON; `diagnostics` has what could not be kept."""

    data: bytes
    diagnostics: tuple[Diagnostic, ...]


def convert(world: World) -> Conversion:
    """Convert a world to the editor's format, and report any difference in how it plays."""
    findings, declarations = Findings(), Declarations(world)
    homes = {element.id: e.id for e in world.encounters for element in e.options}
    options = {reaction.id: option.id for option in world.options() for reaction in option.reactions}

    def complete(event: Event) -> Event:
        """The editor finds an event from its encounter down."""
        option = event.option or options.get(event.reaction or "")
        return (
            replace(event, encounter=event.encounter or homes[option or ""], option=option)
            if not event.encounter
            else event
        )

    def effect(old: Effect) -> Effect:
        if isinstance(old, SetSpool):
            return SetSpool(old.spool, lowering.lower(old.to))
        return SetProperty(Pointer(declarations.cells[old.target.cell], old.target.coefficient), lowering.lower(old.to))

    lowering = Lowering(declarations.reserved, declarations.cells.__getitem__, complete)
    lowered = _with_start(rewritten(world, effect, lowering.lower), world, lowering)
    lowered = declarations.applied(lowered, RESERVED_VALUE if lowering.uses_reserved else None)
    data = editor_json(replace(lowered, extras=_fit_for_the_editor(lowered.extras, findings)), indent=True)
    if lowering.inexact_products:
        findings.add("conversion-changes", ROOT, "a product of two varying values can now differ in its last digit")
    if not _plays_alike(world, load(data)):
        findings.add("conversion-changes", ROOT, f"of {_CHECKED_PLAYS} random plays, some now go another way")
    return Conversion(data, findings.diagnostics())


def losses(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Pick the diagnostics of a reading that name something which a converted file lacks or does not play."""
    return [found for found in diagnostics if found.code in _LOSSY_CODES]


def _with_start(lowered: World, original: World, lowering: Lowering) -> World:
    """Make the start win the first selection. It has occurred from then on, so no later selection changes."""
    state = initial_state(original)
    rival = select(original, state)
    if original.start is None or (rival is not None and rival.id == original.start):
        return replace(lowered, start=None)
    to_beat = -1.0 if rival is None else evaluate(rival.desirability, state)
    desirability = lowering.constant(BOUND if to_beat < BOUND else 2 * to_beat)
    spools = lowered.spools
    if not state.active:
        name = unused_name("start", [spool.id for spool in spools])
        spools = (*spools, Spool(name, name, True))
    active = [spool.id for spool in spools if spool.starts_active]
    encounters = tuple(
        replace(
            e,
            acceptability=True,
            desirability=desirability,
            spools=e.spools if state.active & {*e.spools} else (*e.spools, active[0]),
        )
        if e.id == original.start
        else e
        for e in lowered.encounters
    )
    return replace(lowered, spools=spools, encounters=encounters, start=None)


def _fit_for_the_editor(extras: Extras, findings: Findings) -> Extras:
    """Without the values that the editor cannot read, for which the writer then gives its defaults."""
    fit: Extras = {}
    for (kind, name), keys in extras.items():
        fit[kind, name] = {key: value for key, value in keys.items() if fits_key(kind, key, value)}
        for key in sorted(keys.keys() - fit[kind, name].keys()):
            message = f"the editor cannot read the {kind}'s `{key}` of {quoted(keys[key])}, so it has its default"
            findings.add("conversion-changes", (key,) if kind == "world" else ROOT, message)
    return fit


def _plays_alike(one: World, other: World) -> bool:
    logs = [run_plays(program, program.table(), _CHECKED_PLAYS, seed=0) for program in (Program(one), Program(other))]
    return all(np.array_equal(a, b) for a, b in zip(*logs, strict=True))
