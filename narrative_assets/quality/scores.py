"""The measures of a world's effects, secrets and endings. Each is from 0 to 1."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.survey import Survey
from narrative_assets.quality.liveness import Liveness
from narrative_assets.quality.secrets import Secrets
from narrative_assets.quality.text import SCENE, StoryText
from narrative_assets.storyworld.model import is_fact, scene_of

# Three of a kind (characters, properties, effects, endings) earn full marks, so that size alone earns nothing.
_PLENTY = 3


def effect_spread(survey: Survey, live: Liveness) -> float:
    """Mark the effects that are read later for their spread over people, properties and directions."""
    program, moved = survey.program, survey.sampled.moved
    slots = program.machine.effects[:, 0]
    sizes = program.machine.reactions[:, vm.STOP] - program.machine.reactions[:, vm.FIRST]
    applied = int((np.repeat(survey.sampled.reactions[:, vm.HIT] > 0, sizes) & (slots < len(program.cells))).sum())
    telling = [effect for effect in live.effects if moved[effect]]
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


def properties_in_play(survey: Survey, live: Liveness) -> dict[str, float]:
    """Name the traits and beliefs that play moves: with 1 if a later script reads them, and else with 0.5."""
    program, moved = survey.program, survey.met.moved > 0
    slots, names = program.machine.effects[:, 0], {each.id: each.name or each.id for each in program.world.properties}
    found = {}
    for weight, some in ((0.5, slots[moved]), (1.0, slots[live.effects][moved[live.effects]])):
        for cell in (program.cells[slot] for slot in set(some.tolist()) if slot < len(program.cells)):
            if not is_fact(cell[1]):
                found[names.get(cell[1]) or cell[1]] = weight
    return found


def secret_paths(secrets: Secrets) -> float:
    """Give 0.5 for each scene behind a gate, and 0.25 for each of up to two other gated options."""
    return min(1.0, secrets.doors / 2 + min(secrets.side_ways, 2) / 4)


def ending_variety(shares: list[float]) -> float:
    """Mark endings, half for their number and half for their balance."""
    if len(shares) < 2:
        return 0.0
    balance = min(1.0, entropy(shares) / math.log2(min(len(shares), _PLENTY)))
    return (_met(len(shares) - 1, _PLENTY - 1) + balance) / 2


def ending_shares(survey: Survey, text: StoryText) -> list[float]:
    """Give the probability of each reached ending. Variants are one ending, and so are endings with the same words."""
    encounters = survey.program.encounters
    passages = {scene_of(encounters[each.row].id): n for n, each in enumerate(text.passages) if each.kind == SCENE}
    shares: dict[bytes, float] = defaultdict(float)
    for outcome in survey.outcomes:
        if outcome.kind == "ending":
            own = text.own & (text.passage_of == passages[scene_of(outcome.encounter)])
            shares[text.tokens[own].tobytes()] += outcome.probability
    return list(shares.values())


def entropy(shares: Iterable[float]) -> float:
    """Give the entropy of some shares, in bits."""
    listed = [share for share in shares if share > 0]
    return sum((share / sum(listed) * math.log2(sum(listed) / share) for share in listed), 0.0)


def _met(have: int, need: int) -> float:
    return min(1.0, have / need) if need else 1.0
