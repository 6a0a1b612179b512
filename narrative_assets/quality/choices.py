"""Whether choices matter: options that really differ, and how far they move the outcome."""

import math
from collections import defaultdict

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.survey import Survey
from narrative_assets.quality.lint import Places
from narrative_assets.quality.liveness import Liveness
from narrative_assets.storyworld.diagnostics import ROOT, Findings
from narrative_assets.storyworld.model import scene_of


def real_choices(survey: Survey, live: Liveness, places: Places, findings: Findings) -> float:
    """Give the share of the reached scenes, endings aside, that offer two options which differ in words and result."""
    program, machine = survey.program, survey.program.machine
    scenes = [scene_of(encounter.id) for encounter in program.encounters]
    reactions, changes = machine.reactions.tolist(), _changes(survey, live)
    results: dict[int, set[object]] = defaultdict(set)
    for row, option in zip(np.flatnonzero(survey.won).tolist(), program.option_of[survey.won].tolist(), strict=True):
        first, stop, *_, onward = reactions[row]
        scene = None if onward == vm.NONE else scenes[onward]
        results[option].add((scene, frozenset(filter(None, changes[first:stop])), row in live.recalled and row + 1))
    offered: dict[str, list[int]] = defaultdict(list)
    for option in np.flatnonzero(survey.opened).tolist():
        offered[scenes[program.encounter_of[option]]].append(option)
    asking = {scenes[row] for row in np.flatnonzero(survey.shown).tolist() if program.encounters[row].options}
    real = 0
    for options in offered.values():
        doings = {frozenset(results[option]) for option in options}
        if len(doings) > 1 and len({program.options[option].text for option in options}) > 1:
            real += 1
        elif len(options) > 1:
            at = places.encounter(int(program.encounter_of[options[0]]))
            findings.add("no-real-choice", at, "its options have the same words, or lead to the same state and scene")
    return real / len(asking) if asking else 0.0


def choice_impact(survey: Survey) -> float:
    """Measure how far a choice moves the odds of the outcomes: the mean total variation distance over all steps."""
    program, log = survey.program, survey.log
    if not len(log.reactions):
        return 0.0
    first: dict[str, int] = {}
    scene = np.array([first.setdefault(scene_of(each.id), row) for row, each in enumerate(program.encounters)])
    kinds, stops = np.unique(scene[log.stops // 4] * 4 + log.stops % 4, return_inverse=True)
    steps = (program.option_of.astype(np.int64) * len(kinds)).take(log.reactions)
    steps += np.repeat(stops, np.diff(log.offsets))
    by_option = np.bincount(steps, minlength=len(program.options) * len(kinds)).reshape(-1, len(kinds))
    by_encounter = np.zeros((len(program.encounters), len(kinds)))
    np.add.at(by_encounter, program.encounter_of, by_option)
    before = (by_encounter / np.maximum(by_encounter.sum(axis=1, keepdims=True), 1))[program.encounter_of]
    return float(np.abs(by_option - before * by_option.sum(axis=1, keepdims=True)).sum() / 2 / len(steps))


def impact_mark(survey: Survey, impact: float, findings: Findings) -> float:
    """Compare `choice_impact` with what plays of this length can have: many choices must share one outcome."""
    enough = min(0.14, 0.5 / math.sqrt(max(1.0, len(survey.log.reactions) / survey.plays)))
    if impact < enough / 2:
        findings.add("low-impact", ROOT, f"the average choice moves the odds of the endings by only {impact:.0%}")
    return min(1.0, impact / enough)


def _changes(survey: Survey, live: Liveness) -> list[object]:
    """By effect: what it does that can still matter, or None. Nudges that differ by under a tenth are alike."""
    machine, moved = survey.program.machine, survey.met.moved.tolist()
    changes: list[object] = [None] * len(machine.effects)
    switches = np.flatnonzero(machine.effects[:, 0] >= len(survey.program.cells)).tolist()
    effects, is_nudge = machine.effects.tolist(), (machine.code[:, 0] == vm.NUDGED).tolist()
    for effect in (*live.effects, *switches):
        slot, script = effects[effect]
        if moved[effect]:
            changes[effect] = (slot, round(float(machine.constants[script]), 1) if is_nudge[script] else str(script))
    return changes
