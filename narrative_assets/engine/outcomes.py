"""The ways in which a play can stop, and how likely each is."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

StopKind: TypeAlias = Literal["ending", "exhausted", "stuck", "loop"]
# In the order of the engine's ENDING, EXHAUSTED, STUCK and LOOP.
STOP_KINDS: tuple[StopKind, ...] = ("ending", "exhausted", "stuck", "loop")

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


def wilson_interval(hits: float, trials: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a proportion."""
    centre = (hits + _Z**2 / 2) / (trials + _Z**2)
    spread = _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (0.0 if hits == 0 else centre - spread), (1.0 if hits == trials else centre + spread)


def by_probability(outcomes: Iterable[Outcome]) -> tuple[Outcome, ...]:
    """Sort outcomes by falling probability."""
    return tuple(sorted(outcomes, key=lambda outcome: -outcome.probability))
