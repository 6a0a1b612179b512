"""Converts a world, and then plays both to see that nothing has changed."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from msgspec.structs import replace

from narrative_assets.conversion.building import all_of, negation, with_leaves
from narrative_assets.conversion.comparison import CHECKED_PLAYS, Recording
from narrative_assets.conversion.declarations import Declarations, unused_name
from narrative_assets.conversion.portable import portable
from narrative_assets.conversion.texts import Origins, variants_of, with_plain_texts
from narrative_assets.conversion.value_ranges import ValueRanges
from narrative_assets.engine.reference import evaluate, initial_state, select
from narrative_assets.reading import load
from narrative_assets.storyworld.diagnostics import ROOT, Diagnostic, Findings, Location, quoted
from narrative_assets.storyworld.lowering import RESERVED_VALUE, Lowering
from narrative_assets.storyworld.model import Effect, Extras, Option, SetProperty, SetSpool, Spool, World
from narrative_assets.storyworld.rewrite import rewritten, with_options, with_scripts
from narrative_assets.storyworld.schema import fits_key
from narrative_assets.storyworld.scripts import (
    BOUND,
    ZERO,
    Event,
    Number,
    Op,
    Pointer,
    Script,
    Text,
    operation,
    plain_text,
)
from narrative_assets.storyworld.writer import editor_json

_LOSSY_CODES = ("ignored-key", "unknown-member", "editor-misreads", "script-coerced")
_SCRIPT_END = re.compile(r"</script[\s/>]", re.IGNORECASE)


@dataclass(frozen=True)
class Conversion:
    """A converted world. `data` is the file, as indented JSON; `diagnostics` has what could not be kept."""

    data: bytes
    diagnostics: tuple[Diagnostic, ...]


def convert(world: World) -> Conversion:
    """Convert a world to a file that plays alike in the editor, after a Save and in its page, or say where not."""
    findings, recording, ranges = Findings(), Recording(world), ValueRanges(world)
    prepared = with_options(_with_whole_events(world), lambda option: _always_answered(option, ranges))
    split, origins = with_plain_texts(replace(prepared, about=_fixed_about(world, findings)))
    split = replace(split, start=_starting_copy(split, world, origins))
    lowered = _lowered(portable(split, ranges, findings, recording.depends_on_rounding()), findings)
    lowered = replace(lowered, extras=_fit_for_the_editor(lowered.extras, findings))
    data = editor_json(_in_creation_order(lowered), indent=True)
    _report_markup(lowered, findings)
    if not recording.matches(load(data), origins):
        findings.add("conversion-changes", ROOT, f"of {CHECKED_PLAYS} random plays, some now go another way")
    return Conversion(data, findings.diagnostics())


def losses(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Pick the diagnostics of a reading that name something which a converted file lacks or does not play.

    They lose their fixes, which are advice for before a conversion.
    """
    return [dataclasses.replace(found, fix="") for found in diagnostics if found.code in _LOSSY_CODES]


def _with_whole_events(world: World) -> World:
    """The editor finds an event from its encounter down, so each names just one element and those that hold it."""
    whole = {("encounter", e.id): Event(e.id) for e in world.encounters}
    for e in world.encounters:
        for option in e.options:
            whole["option", option.id] = Event(e.id, option.id)
            whole.update({("reaction", r.id): Event(e.id, option.id, r.id) for r in option.reactions})

    def completed(leaf: Script) -> Script:
        if not isinstance(leaf, Event):
            return leaf
        *outer, innermost = leaf.named()
        others = [whole[key] for key in outer if key not in whole[innermost].named()]
        if not others:
            return replace(whole[innermost], negated=leaf.negated)
        return negation(all_of(*others, whole[innermost])) if leaf.negated else all_of(*others, whole[innermost])

    return with_scripts(world, lambda script: with_leaves(script, completed))


def _always_answered(option: Option, ranges: ValueRanges) -> Option:
    """The editor fails if no reaction is above -1. Halving keeps their order, and the first takes over at -0.5."""
    if any(ranges.of(reaction.desirability)[0] > -1 for reaction in option.reactions):
        return option
    halves = [operation(Op.MEAN, reaction.desirability, ZERO) for reaction in option.reactions]
    halves[0] = operation(Op.MAX, halves[0], Number(-0.5))
    reactions = (replace(reaction, desirability=half) for reaction, half in zip(option.reactions, halves, strict=True))
    return replace(option, reactions=tuple(reactions))


def _fixed_about(world: World, findings: Findings) -> Text:
    if len(variants_of(world.about) or ()) != 1:
        message = "this text varies, which crashes the editor's Save, so it now stays as it is at the start"
        findings.add("conversion-changes", ("about_text",), message)
    return Text(evaluate(world.about, initial_state(world)))


def _starting_copy(split: World, original: World, origins: Origins) -> str | None:
    if original.start is None or not origins:
        return original.start
    state = initial_state(original)
    state.occurred.add(("encounter", original.start))
    text = Text(evaluate(next(e.text for e in original.encounters if e.id == original.start), state))
    copies = [e for e in split.encounters if origins["encounter", e.id] == original.start]
    return next((e.id for e in copies if e.text == text), original.start)


def _lowered(world: World, findings: Findings) -> World:
    """With every value declared, the editor's operators alone, and the start written into the selection."""
    declarations = Declarations(world)
    lowering = Lowering(declarations.reserved, declarations.cells.__getitem__)

    def effect(old: Effect) -> Effect:
        if isinstance(old, SetSpool):
            return SetSpool(old.spool, lowering.lower(old.to))
        return SetProperty(Pointer(declarations.cells[old.target.cell]), lowering.lower(old.to))

    lowered = _with_start(rewritten(world, effect, lowering.lower), world, lowering)
    if lowering.inexact_products:
        findings.add("conversion-changes", ROOT, "a product of two varying values can now differ in its last digit")
    return declarations.applied(lowered, RESERVED_VALUE if lowering.uses_reserved else None)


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
        fit[kind, name] = {key: value for key, value in keys.items() if _fits(kind, key, value)}
        for key in sorted(keys.keys() - fit[kind, name].keys()):
            message = f"the editor cannot read the {kind}'s `{key}` of {quoted(keys[key])}, so it has its default"
            findings.add("conversion-changes", (key,) if kind == "world" else ROOT, message)
    return fit


def _fits(kind: str, key: str, value: object) -> bool:
    """The schema allows versions after 0.1.9, which the editor refuses."""
    if (kind, key) == ("world", "sweepweave_version"):
        return re.fullmatch(r"0\.1\.[0-9]", str(value)) is not None
    return fits_key(kind, key, value)


def _in_creation_order(world: World) -> World:
    """Save sorts the encounters by creation time and index, and their order breaks ties in a selection."""
    kept = [world.extras.get(("encounter", e.id), {}) for e in world.encounters]
    keys = [(each.get("creation_time", 0.0), each.get("creation_index", n)) for n, each in enumerate(kept)]
    if all(earlier < later for earlier, later in pairwise(keys)):
        return world
    extras = dict(world.extras)
    for n, time in enumerate(accumulate((time for time, _ in keys), max)):
        extras["encounter", world.encounters[n].id] = kept[n] | {"creation_time": time, "creation_index": n}
    return replace(world, extras=extras)


def _report_markup(world: World, findings: Findings) -> None:
    """The editor pastes the story into a script element of the page without escaping it."""
    texts: list[tuple[Location, str]] = [
        (("storyworld_title",), world.title),
        (("about_text",), plain_text(world.about)),
    ]
    for n, encounter in enumerate(world.encounters):
        at: Location = ("encounters", n)
        texts += [((at, "title"), encounter.title), ((at, "text_script"), plain_text(encounter.text))]
        for m, option in enumerate(encounter.options):
            texts.append(((at, "options", m, "text_script"), plain_text(option.text)))
            for k, reaction in enumerate(option.reactions):
                texts.append(((at, "options", m, "reactions", k, "text_script"), plain_text(reaction.text)))
    for at, text in texts:
        if _SCRIPT_END.search(text):
            findings.add("conversion-changes", at, "this text holds </script>, which breaks the exported page")
