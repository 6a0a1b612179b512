"""A world's odds as they are reported, and the range that they should lie in."""

from dataclasses import dataclass

from narrative_assets.engine.exhaustive import search_states
from narrative_assets.engine.outcomes import Outcome, endings_of, wilson_interval
from narrative_assets.engine.program import Program
from narrative_assets.engine.rehearsal import rehearse
from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.model import World

MOST_STATES = 500_000
PLAYS = 40_000
# Exact odds are sums of floats, so 1/50 can come out just under 2%.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Share:
    """A probability under random play. `low` and `high` bound it at 95%, and equal it if it is exact."""

    probability: float
    low: float
    high: float

    def __str__(self) -> str:
        if 0 < self.probability < 0.00005:
            return "under 0.01%"
        interval = f" ({self.low:.2%} to {self.high:.2%})" if self.low != self.high and self.probability else ""
        return f"{self.probability:.2%}{interval}"


@dataclass(frozen=True)
class Odds:
    """How plays stop. `exhausted` includes those that never stop. `plays` is None if the odds are exact."""

    endings: dict[str, Share]
    stuck: Share
    exhausted: Share
    plays: int | None


@dataclass(frozen=True)
class Range:
    """The odds that each ending should have, and the most plays that may be exhausted: if None, as many as before."""

    low: float = 0.02
    high: float = 1.0
    exhausted: float | None = None

    def __post_init__(self) -> None:
        for share in (self.low, self.high, self.exhausted):
            if share is not None and not 0 <= share <= 1:
                raise NarrativeError(f"Odds are shares from 0 to 1, such as 0.02 for 2%, not {share:g}.")
        if self.low > self.high:
            raise NarrativeError(f"The lowest odds, {self.low:g}, are above the highest, {self.high:g}.")

    def misses(self, odds: Odds, before: Odds) -> list[str]:
        """Say how the odds fall outside the range. A sampled ending's whole interval must be inside."""
        found = [] if odds.endings else ["the world has no ending, which is a scene without options"]
        for name, share in odds.endings.items():
            if share.low < self.low - ROUNDING:
                found.append(f"{name} ends {share} of plays, and should end at least {100 * self.low:g}%")
            elif share.high > self.high + ROUNDING:
                found.append(f"{name} ends {share} of plays, and should end at most {100 * self.high:g}%")
        if odds.stuck.probability:
            found.append(f"{odds.stuck} of plays are stuck")
        now = odds.exhausted
        if self.exhausted is None:
            if now.low > before.exhausted.high + ROUNDING or (now.probability and not before.exhausted.probability):
                found.append(f"{now} of plays are exhausted, up from {before.exhausted}")
        elif now.probability > self.exhausted + ROUNDING:
            found.append(f"{now} of plays are exhausted, and at most {100 * self.exhausted:g}% should be")
        return found


def measure(world: World, seed: int = 0) -> tuple[Odds, tuple[Outcome, ...]]:
    """Give a world's odds and outcomes: exact if it has few enough states, and from random plays if not."""
    program = Program(world)
    space = search_states(program, program.table(), MOST_STATES)
    outcomes = space.outcomes if space.complete else rehearse(world, PLAYS, seed).outcomes

    def share(kinds: tuple[str, ...], ids: list[str] | None = None) -> Share:
        found = (each for each in outcomes if each.kind in kinds and (ids is None or each.encounter in ids))
        total = min(1.0, sum((each.probability for each in found), 0.0))
        return Share(total, *((total, total) if space.complete else wilson_interval(round(total * PLAYS), PLAYS)))

    endings = {name: share(("ending",), ids) for name, ids in endings_of(world).items()}
    return Odds(endings, share(("stuck",)), share(("exhausted", "loop")), None if space.complete else PLAYS), outcomes
