"""Warnings that come from playing a world. "Never" is said only of what is proved."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from narrative_assets.engine import vm
from narrative_assets.engine.survey import Survey
from narrative_assets.quality.editor import lost_with_addition, unanswered_options
from narrative_assets.storyworld.diagnostics import ROOT, Findings, Location, quoted
from narrative_assets.storyworld.model import FACT, Encounter, Option, Reaction, SetProperty, SetSpool
from narrative_assets.storyworld.scripts import Cell, Operation, Pointer, cell_key, walk

Flags: TypeAlias = NDArray[np.bool_]

_STOPS = {
    "stuck": ("dead-end", "get stuck at {}, where every option is closed"),
    "exhausted": ("runs-out", "run out after {}: nothing can be selected, and no ending is shown"),
    "loop": ("loop", "are still going round at {} when the turn limit is reached"),
}
# A draft has other names for the same places.
_DRAFT_KEYS = {
    "encounters": "scenes",
    "options": "choices",
    "reactions": "outcomes",
    "after_effects": "effects",
    "spools": "acts",
    "characters": "cast",
    "authored_properties": "axes",
}
# What the compiler adds to a draft's ids: the number of a copy, and the place of a choice and of an outcome.
_COPY = re.compile(r"~\d+")
_PLACE = re.compile(r"_[or](\d+)(?:~\d+)?$")


class Places:
    """The JSON paths of a program's rows. In a draft, all copies of a scene, a choice or an outcome have one path."""

    def __init__(self, survey: Survey, is_draft: bool) -> None:
        self._program, self.is_draft = survey.program, is_draft
        scenes: dict[str, int] = {}
        self._positions = [scenes.setdefault(self.name(each.id), len(scenes)) for each in survey.program.encounters]
        self.key: Callable[[str], str] = _DRAFT_KEYS.__getitem__ if is_draft else str

    def name(self, compiled_id: str) -> str:
        """Give the id that a row shares with its copies."""
        return _COPY.sub("", compiled_id) if self.is_draft and "~" in compiled_id else compiled_id

    def encounter(self, number: int) -> Location:
        """Locate the encounter of this row."""
        return (self.key("encounters"), self._positions[number])

    def option(self, number: int) -> Location:
        """Locate the option of this row."""
        parent = int(self._program.encounter_of[number])
        place = number - int(self._program.machine.encounters[parent, vm.FIRST])
        return (self.encounter(parent), self.key("options"), self._written(self._program.options[number].id, place))

    def reaction(self, number: int) -> Location:
        """Locate the reaction of this row."""
        parent = int(self._program.option_of[number])
        place = number - int(self._program.machine.options[parent, vm.FIRST])
        return (self.option(parent), self.key("reactions"), self._written(self._program.reactions[number].id, place))

    def effect(self, number: int) -> Location:
        """Locate the effect of this row, or its outcome if the compiler added it."""
        rows = self._program.machine.reactions
        parent = int(np.searchsorted(rows[:, vm.STOP], number, side="right"))
        place = number - int(rows[parent, vm.FIRST])
        effect = self._program.reactions[parent].effects[place]
        if isinstance(effect, SetProperty) and self.is_mark(effect.target.cell):
            return self.reaction(parent)
        return (self.reaction(parent), self.key("after_effects"), place)

    def is_mark(self, cell: Cell) -> bool:
        """Say whether a cell is one in which the compiler keeps track of `seen`, `chose` or `active`."""
        return self.is_draft and ":" in cell[1].removeprefix(FACT)

    def missed(self, rows: Sequence[Encounter | Option | Reaction], tried: Flags, met: Flags) -> Iterator[list[int]]:
        """Yield the rows of each element of which some copy was tried and none was met."""
        if not self.is_draft:
            yield from ([number] for number in np.flatnonzero(tried & ~met).tolist())
        elif not met[tried].all():
            copies = defaultdict(list)
            for number, each in enumerate(rows):
                copies[self.name(each.id)].append(number)
            was_tried, was_met = (set(np.flatnonzero(flags).tolist()) for flags in (tried, met))
            yield from (each for each in copies.values() if was_met.isdisjoint(each) and was_tried.intersection(each))

    def _written(self, compiled_id: str, place: int) -> int:
        """A copy lacks what cannot apply to it, so in a draft only the id tells the place."""
        found = _PLACE.search(compiled_id) if self.is_draft else None
        return int(found[1]) if found else place


def lint(survey: Survey, places: Places, findings: Findings) -> None:
    """Warn of plays that stop badly, and of what is never reached, opened or read."""
    for check in (_stops, _editor, _encounters, _options, _spools, _effects):
        check(survey, places, findings)


def _stops(survey: Survey, places: Places, findings: Findings) -> None:
    shares: dict[tuple[str, str], float] = defaultdict(float)
    for outcome in survey.outcomes:
        if outcome.kind in _STOPS:
            shares[outcome.kind, places.name(outcome.encounter)] += outcome.probability
    for (kind, name), share in shares.items():
        code, fate = _STOPS[kind]
        at = places.encounter(survey.program.encounter_number[name])
        findings.add(code, at, f"{100 * share:.3g}% of plays {fate.format(quoted(name))}")


def _editor(survey: Survey, places: Places, findings: Findings) -> None:
    if places.is_draft:
        return
    for number in unanswered_options(survey):
        message = "in some plays no reaction is above -1: the editor then fails, and its page takes the first"
        findings.add("editor-fails", places.option(number), message)
    if (share := lost_with_addition(survey)) is not None:
        message = (
            f"{survey.share('exhausted', 'stuck'):.0%} of plays run out or get stuck, but {share:.0%} would if Nudge "
            "were plain addition, as some rehearsal scripts read it. The editor's Nudge(x, d) is x * (1 - |d|) + d"
        )
        findings.add("nudge-as-addition", ROOT, message)


def _unshown(survey: Survey, places: Places) -> Iterator[list[int]]:
    return places.missed(survey.program.encounters, np.ones_like(survey.shown), survey.shown)


def _encounters(survey: Survey, places: Places, findings: Findings) -> None:
    for copies in _unshown(survey, places):
        names, at = [survey.program.encounters[number].id for number in copies], places.encounter(copies[0])
        if not all(survey.rules_out("encounters", name) for name in names):
            findings.add("encounter-not-found", at, f"the search did not find the encounter {quoted(names[0])}")
            continue
        findings.add("unreachable-encounter", at, f"the encounter {quoted(names[0])} is unreachable")
        tallies = survey.met.encounters[copies].sum(axis=0)
        if tallies[vm.SHUT] and not tallies[vm.OPEN] and all(survey.rules_out("acceptable", name) for name in names):
            findings.add("gate-never-opens", at, f"the encounter {quoted(names[0])} is never acceptable")


def _options(survey: Survey, places: Places, findings: Findings) -> None:
    program = survey.program
    for copies in places.missed(program.options, survey.shown[program.encounter_of], survey.opened):
        name, at = quoted(places.name(program.options[copies[0]].id)), places.option(copies[0])
        if all(survey.rules_out("options", program.options[number].id) for number in copies):
            findings.add("gate-never-opens", at, f"the option {name} never opens")
        else:
            findings.add("gate-not-opened", at, f"the search did not open the option {name}")
    for copies in places.missed(program.reactions, survey.opened[program.option_of], survey.won):
        at = places.reaction(copies[0])
        if all(survey.rules_out("reactions", program.reactions[number].id) for number in copies):
            findings.add("reaction-never-wins", at, "this reaction is never the most desirable")
        else:
            findings.add("reaction-not-seen", at, "the search did not see this reaction win")


def _spools(survey: Survey, places: Places, findings: Findings) -> None:
    program = survey.program
    dormant = {spool.id for spool in program.world.spools if not spool.starts_active}
    for number, reaction in enumerate(program.reactions):
        wakes = {e.spool for e in reaction.effects if isinstance(e, SetSpool) and e.to is not False} & dormant
        if wakes and (survey.won[number] or not survey.rules_out("reactions", reaction.id)):
            dormant -= wakes
    # A spool that only groups encounters which links lead to has no need to be active.
    needed = {spool for copies in _unshown(survey, places) for spool in program.encounters[copies[0]].spools}
    for number, spool in enumerate(program.world.spools):
        if spool.id in dormant & needed:
            findings.add(
                "spool-never-active",
                (places.key("spools"), number),
                f"the spool {quoted(spool.id)} never becomes active",
            )


def _effects(survey: Survey, places: Places, findings: Findings) -> None:
    program, m = survey.program, survey.program.machine
    scripts = {*m.encounters[:, [vm.GATE, vm.DESIRE]].ravel().tolist(), *m.options[:, vm.GATE].tolist()}
    scripts.update(m.reactions[:, vm.DESIRE].tolist())
    read = set[int]().union(*(program.reads[script] for script in scripts))
    for text in (element.text for kind in (program.encounters, program.options, program.reactions) for element in kind):
        if isinstance(text, Operation):
            read.update(program.cell_slots[node.cell] for node in walk(text) if isinstance(node, Pointer))
    read.update(program.with_sources(read))
    for number, slot in enumerate(m.effects[:, 0].tolist()):
        if slot < len(program.cells) and slot not in read and not places.is_mark(program.cells[slot]):
            if places.is_draft:
                read.add(slot)  # Once is enough: to mend it takes one condition, however many effects there are.
            findings.add(
                "unread-effect", places.effect(number), f"nothing reads {quoted(cell_key(program.cells[slot]))}"
            )
