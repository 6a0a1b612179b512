"""Warnings that come from playing a world. "Never" is said only of what is proved."""

from collections.abc import Callable

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.survey import Survey
from narrative_assets.storyworld.diagnostics import Findings, Location, quoted
from narrative_assets.storyworld.model import SetSpool, scene_of
from narrative_assets.storyworld.scripts import Operation, Pointer, cell_key, walk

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


class Places:
    """The JSON paths of a program's rows."""

    def __init__(self, survey: Survey, is_draft: bool) -> None:
        self._program = survey.program
        # A draft has one scene where the program has an encounter for each of its variants.
        scenes: dict[str, int] = {}
        names = (scene_of(each.id) if is_draft else each.id for each in survey.program.encounters)
        self._positions = [scenes.setdefault(name, len(scenes)) for name in names]
        self.key: Callable[[str], str] = _DRAFT_KEYS.__getitem__ if is_draft else str

    def encounter(self, number: int) -> Location:
        """Locate the encounter of this row."""
        return (self.key("encounters"), self._positions[number])

    def option(self, number: int) -> Location:
        """Locate the option of this row."""
        parent = int(self._program.encounter_of[number])
        first = int(self._program.machine.encounters[parent, vm.FIRST])
        return (self.encounter(parent), self.key("options"), number - first)

    def reaction(self, number: int) -> Location:
        """Locate the reaction of this row."""
        parent = int(self._program.option_of[number])
        return (
            self.option(parent),
            self.key("reactions"),
            number - int(self._program.machine.options[parent, vm.FIRST]),
        )

    def effect(self, number: int) -> Location:
        """Locate the effect of this row."""
        rows = self._program.machine.reactions
        parent = int(np.searchsorted(rows[:, vm.STOP], number, side="right"))
        return (self.reaction(parent), self.key("after_effects"), number - int(rows[parent, vm.FIRST]))


def lint(survey: Survey, places: Places, findings: Findings) -> None:
    """Warn of plays that stop badly, and of what is never reached, opened or read."""
    for check in (_stops, _encounters, _options, _spools, _effects):
        check(survey, places, findings)


def _stops(survey: Survey, places: Places, findings: Findings) -> None:
    for outcome in survey.outcomes:
        if outcome.kind in _STOPS:
            code, fate = _STOPS[outcome.kind]
            at = places.encounter(survey.program.encounter_number[outcome.encounter])
            findings.add(
                code, at, f"{100 * outcome.probability:.3g}% of plays {fate.format(quoted(outcome.encounter))}"
            )


def _encounters(survey: Survey, places: Places, findings: Findings) -> None:
    for number in np.flatnonzero(~survey.shown).tolist():
        name, at = survey.program.encounters[number].id, places.encounter(number)
        if not survey.rules_out("encounters", name):
            findings.add("encounter-not-found", at, f"the search did not find the encounter {quoted(name)}")
            continue
        findings.add("unreachable-encounter", at, f"the encounter {quoted(name)} is unreachable")
        tallies = survey.met.encounters[number]
        if tallies[vm.SHUT] and not tallies[vm.OPEN] and survey.rules_out("acceptable", name):
            findings.add("gate-never-opens", at, f"the encounter {quoted(name)} is never acceptable")


def _options(survey: Survey, places: Places, findings: Findings) -> None:
    program = survey.program
    for number in np.flatnonzero(survey.shown[program.encounter_of] & ~survey.opened).tolist():
        name = program.options[number].id
        if survey.rules_out("options", name):
            findings.add("gate-never-opens", places.option(number), f"the option {quoted(name)} never opens")
        else:
            findings.add("gate-not-opened", places.option(number), f"the search did not open the option {quoted(name)}")
    for number in np.flatnonzero(survey.opened[program.option_of] & ~survey.won).tolist():
        if survey.rules_out("reactions", program.reactions[number].id):
            findings.add("reaction-never-wins", places.reaction(number), "this reaction is never the most desirable")
        else:
            findings.add("reaction-not-seen", places.reaction(number), "the search did not see this reaction win")


def _spools(survey: Survey, places: Places, findings: Findings) -> None:
    program = survey.program
    dormant = {spool.id for spool in program.world.spools if not spool.starts_active}
    for number, reaction in enumerate(program.reactions):
        wakes = {e.spool for e in reaction.effects if isinstance(e, SetSpool) and e.to is not False} & dormant
        if wakes and (survey.won[number] or not survey.rules_out("reactions", reaction.id)):
            dormant -= wakes
    # A spool that only groups encounters which links lead to has no need to be active.
    needed = {spool for number in np.flatnonzero(~survey.shown).tolist() for spool in program.encounters[number].spools}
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
        if slot < len(program.cells) and slot not in read:
            findings.add(
                "unread-effect", places.effect(number), f"nothing reads {quoted(cell_key(program.cells[slot]))}"
            )
