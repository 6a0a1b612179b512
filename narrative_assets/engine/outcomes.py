"""The ways in which a play can stop, and how likely each is."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from narrative_assets.storyworld.model import World, scene_of

StopKind: TypeAlias = Literal["ending", "exhausted", "stuck", "loop"]
# In the order of the engine's ENDING, EXHAUSTED, STUCK and LOOP.
STOP_KINDS: tuple[StopKind, ...] = ("ending", "exhausted", "stuck", "loop")
# By an ending's name: the ids of the encounters that tell it.
Endings: TypeAlias = dict[str, list[str]]

_Z = 1.959964


@dataclass(frozen=True)
class Outcome:
    """A way to stop. `encounter` is the last one shown, and `witness` the ids of options that lead there.

    `probability` is under uniformly random choices. `low` and `high` bound it at 95%, and equal it if it is exact.
    """

    kind: StopKind
    encounter: str
    probability: float
    low: float
    high: float
    witness: tuple[str, ...]


@dataclass(frozen=True)
class Chance:
    """The chance of one ending from a position, under random choices and under the best ones.

    `low` and `high` bound `random` at 95%, and equal it if it is `exact`. Play has no dice, so `best` is 1 if some
    choices lead to the ending, and `witness` then has their ids. Unless `best_exact`, a `best` of 0 is only a lower
    bound: no way there was found, and none was ruled out.
    """

    random: float
    low: float
    high: float
    exact: bool
    best: float
    best_exact: bool
    witness: tuple[str, ...] | None

    @classmethod
    def known(cls, random: float, witness: tuple[str, ...] | None) -> "Chance":
        """Make a chance whose figures are all exact."""
        return cls(random, random, random, True, float(witness is not None), True, witness)


def endings_of(world: World, variants: bool = False) -> Endings:
    """List a world's endings in file order. The `variants` of one count as one ending unless they are asked for."""
    scenes: Endings = {}
    for encounter in world.encounters:
        if not encounter.options:
            scenes.setdefault(encounter.id if variants else scene_of(encounter.id), []).append(encounter.id)
    return scenes


def wilson_interval(hits: float, trials: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a proportion."""
    centre = (hits + _Z**2 / 2) / (trials + _Z**2)
    spread = _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (0.0 if hits == 0 else centre - spread), (1.0 if hits == trials else centre + spread)


def by_probability(outcomes: Iterable[Outcome]) -> tuple[Outcome, ...]:
    """Sort outcomes by falling probability."""
    return tuple(sorted(outcomes, key=lambda outcome: -outcome.probability))
