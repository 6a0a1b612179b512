"""The parts of the reward that are measured by play. Each is from 0 to 1."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.survey import Survey
from narrative_assets.quality.brief import Brief
from narrative_assets.quality.language import words
from narrative_assets.quality.liveness import live_effects
from narrative_assets.quality.secrets import Secrets
from narrative_assets.storyworld.scripts import plain_text

# Three of a kind (characters, properties, effects, endings) earn full marks, so that size alone earns nothing.
_PLENTY = 3


def structural_completeness(survey: Survey, brief: Brief) -> float:
    """Halfway between the mean and the worst of the brief's counts, each as the share that is met."""
    reached = list(compress(survey.program.encounters, survey.shown))
    ratios = [
        _met(_characters_in_play(survey), brief.characters),
        _met(len(reached), brief.encounters),
        _met(len({spool for encounter in reached for spool in encounter.spools}), brief.spools),
        _offers_choices(survey),
    ]
    if brief.endings:
        ratios.append(_met(len(ending_shares(survey)), brief.endings))
    return (sum(ratios) / len(ratios) + min(ratios)) / 2


def effect_diversity(survey: Survey) -> float:
    program, moved = survey.program, survey.sampled.moved
    slots = program.machine.effects[:, 0]
    sizes = program.machine.reactions[:, vm.STOP] - program.machine.reactions[:, vm.FIRST]
    applied = int((np.repeat(survey.sampled.reactions[:, vm.HIT] > 0, sizes) & (slots < len(program.cells))).sum())
    telling = [effect for effect in live_effects(survey) if moved[effect]]
    if not telling:
        return 0.0
    cells = [program.cells[slot] for slot in slots[telling].tolist()]
    raised, lowered = (int(np.count_nonzero(moved[telling] & way)) for way in (vm.RAISED, vm.LOWERED))
    spread = (
        _met(len({cell[0] for cell in cells}), min(max(len(program.world.characters), 2), _PLENTY)),
        _met(len({cell[1] for cell in cells}), min(max(len(program.world.properties), 2), _PLENTY)),
        min(1.0, 4 * min(raised, lowered) / (raised + lowered)),
    )
    return sum(spread) / len(spread) * math.sqrt(len(telling) / applied) * _met(len(telling), _PLENTY)


def secret_paths(secrets: Secrets) -> float:
    return min(1.0, secrets.doors / 2 + min(secrets.side_ways, 2) / 4)


def multiple_endings(survey: Survey) -> float:
    """Half for their number and half for their balance, times the share of plays that reach one."""
    shares = ending_shares(survey)
    if len(shares) < 2:
        return 0.0
    balance = min(1.0, entropy(shares) / math.log2(min(len(shares), _PLENTY)))
    return (_met(len(shares) - 1, _PLENTY - 1) + balance) / 2 * survey.share("ending")


def ending_shares(survey: Survey) -> list[float]:
    """The probability of each reached ending. Endings with the same words are one ending."""
    program = survey.program
    shares: dict[tuple[str, ...], float] = defaultdict(float)
    for outcome in survey.outcomes:
        if outcome.kind == "ending":
            text = plain_text(program.encounters[program.encounter_number[outcome.encounter]].text)
            shares[tuple(words(text))] += outcome.probability
    return list(shares.values())


def entropy(shares: Iterable[float]) -> float:
    """In bits."""
    listed = [share for share in shares if share > 0]
    return sum((share / sum(listed) * math.log2(sum(listed) / share) for share in listed), 0.0)


def choice_impact(survey: Survey) -> float:
    """How far a choice moves the odds of the outcomes: their total variation distance, averaged over all steps."""
    program, log = survey.program, survey.log
    if not len(log.reactions):
        return 0.0
    kinds, stops = np.unique(log.stops, return_inverse=True)
    steps = (program.option_of.astype(np.int64) * len(kinds)).take(log.reactions) + np.repeat(
        stops, np.diff(log.offsets)
    )
    by_option = np.bincount(steps, minlength=len(program.options) * len(kinds)).reshape(-1, len(kinds))
    by_encounter = np.zeros((len(program.encounters), len(kinds)))
    np.add.at(by_encounter, program.encounter_of, by_option)
    before = (by_encounter / np.maximum(by_encounter.sum(axis=1, keepdims=True), 1))[program.encounter_of]
    return float(np.abs(by_option - before * by_option.sum(axis=1, keepdims=True)).sum() / 2 / len(steps))


def _met(have: int, need: int) -> float:
    return min(1.0, have / need) if need else 1.0


def _characters_in_play(survey: Survey) -> int:
    """Declared characters whom a reached script reads or changes, or whom a reached encounter names."""
    program, m = survey.program, survey.program.machine
    applied = m.effects[np.repeat(survey.won, m.reactions[:, vm.STOP] - m.reactions[:, vm.FIRST])]
    scripts = {
        *applied[:, 1].tolist(),
        *m.reactions[survey.won, vm.DESIRE].tolist(),
        *m.options[survey.shown[program.encounter_of], vm.GATE].tolist(),
        *m.encounters[survey.shown][:, [vm.GATE, vm.DESIRE]].ravel().tolist(),
    }
    slots = set(applied[:, 0].tolist()).union(*(program.reads[script] for script in scripts))
    cells = [program.cells[slot] for slot in slots if slot < len(program.cells)]
    scripted = {name for character, _, *about in cells for name in (character, *about)}
    text = " ".join(plain_text(encounter.text) for encounter in compress(program.encounters, survey.shown))
    return len({c.name for c in program.world.characters if c.id in scripted or _is_named(c.name, text)})


def _is_named(name: str, text: str) -> bool:
    return bool(named := words(name)) and f" {' '.join(named)} " in f" {' '.join(words(text))} "


def _offers_choices(survey: Survey) -> float:
    """The share of reached encounters, endings aside, with two options that open and differ in text."""
    program = survey.program
    texts: dict[int, set[object]] = defaultdict(set)
    for option in np.flatnonzero(survey.opened).tolist():
        texts[int(program.encounter_of[option])].add(program.options[option].text)
    asking = sum(bool(encounter.options) for encounter in compress(program.encounters, survey.shown))
    return sum(len(each) >= 2 for each in texts.values()) / asking if asking else 0.0
