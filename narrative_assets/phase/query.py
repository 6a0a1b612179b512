"""What a search asks for, and what it gives."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from narrative_assets.errors import NarrativeError
from narrative_assets.phase.spectra import POINTS

_LEGS = {"rise": 1.0, "fall": -1.0, "flat": 0.0}
# The stored coefficients cannot tell more turns than these apart.
_MOST_LEGS = 6


@dataclass(frozen=True)
class Hit:
    """A search result. `scores` has each query's, under `like`, `arc`, `transition`, and `meaning` or `lexical`.

    `score` is that score if there was one query. `transition` is the one that a query for a transition found.
    """

    world_id: str
    score: float
    title: str
    why: str
    batch: str
    accepted: bool
    reward: float
    scores: dict[str, float]
    transition: dict[str, Any] | None = None


@dataclass(frozen=True)
class Arc:
    """A path to look for, spread evenly over story time. Of a shape only the outline counts, not its level or size."""

    property: str | None
    points: tuple[float, ...]
    is_shape: bool


@dataclass(frozen=True)
class Move:
    """A property's value, and an effect's change to it."""

    property: str | None
    before: float
    delta: float


@dataclass(frozen=True)
class Filters:
    """The conditions that a world must meet to be a result."""

    accepted: bool = False
    min_reward: float | None = None
    theme: str | None = None
    min_encounters: int | None = None
    max_encounters: int | None = None

    def __post_init__(self) -> None:
        if any(size is not None and not 0 <= size < 2**31 for size in (self.min_encounters, self.max_encounters)):
            raise NarrativeError(f"A number of encounters is from 0 to {2**31 - 1:,}.")

    def as_sql(self) -> tuple[str, list[object]]:
        """Build a query for the batch and id of each world that passes, and its parameters."""
        themed = "SELECT batch, config_id FROM configs WHERE lower(?) IN (SELECT lower(unnest(themes)))"
        conditions: dict[str, object] = {
            "accepted = ?": self.accepted or None,
            "reward >= ?": self.min_reward,
            "encounters >= ?": self.min_encounters,
            "encounters <= ?": self.max_encounters,
            f"config_id IS NOT NULL AND (batch, config_id) IN ({themed})": self.theme,
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        return f"SELECT batch, world_id FROM worlds WHERE {' AND '.join(['playable', *given])}", list(given.values())


def parse_arc(text: str) -> Arc:
    """Parse an arc: an optional property and a colon, then a shape such as `rise-fall` or a list of values."""
    name, _, path = text.rpartition(":")
    legs = path.strip().lower().split("-")
    if all(leg in _LEGS for leg in legs):
        if len(legs) > _MOST_LEGS or set(legs) == {"flat"}:
            raise NarrativeError(f"A shape has at most {_MOST_LEGS} parts, and one of them must be rise or fall.")
        return Arc(name.strip() or None, tuple(accumulate((_LEGS[leg] for leg in legs), initial=0.0)), is_shape=True)
    points = _numbers(path)
    if not 2 <= len(points) <= POINTS or max(map(abs, points)) > 1:
        raise NarrativeError(
            f"Cannot read the arc {text!r}. Join rise, fall and flat with dashes (rise-fall), or give 2 to {POINTS} "
            "values from -1 to 1, after a property if you like (Wary_Trusting:0,0.6,-0.8)."
        )
    return Arc(name.strip() or None, points, is_shape=False)


def parse_move(text: str) -> Move:
    """Parse a transition: an optional property and a colon, then a value and its change."""
    name, _, figures = text.rpartition(":")
    numbers = _numbers(figures)
    if len(numbers) != 2 or abs(numbers[0]) > 1 or abs(numbers[1]) > 2:
        raise NarrativeError(
            f"Cannot read the transition {text!r}. Give a value from -1 to 1 and a change from -2 to 2, "
            "after a property if you like (Wary_Trusting:0.2,-0.3)."
        )
    return Move(name.strip() or None, *numbers)


def _numbers(text: str) -> tuple[float, ...]:
    """None at all unless every one is a finite number."""
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()
