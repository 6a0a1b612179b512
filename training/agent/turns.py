"""What a policy is given at a turn, what it proposes, and what comes of it."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

from msgspec import Struct

from training.agent.games.interface import Game, View
from training.agent.replies import MalformedError, Reply, parse


class Recalled(Struct, frozen=True):
    """Notes of this episode, facts from earlier ones, and for each possible command how its like has paid."""

    notes: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()
    habits: tuple[float, ...] = ()


class Situation(Struct, frozen=True):
    """`moves` has the episode's commands so far, and `tried` those of them that were given in this very state."""

    view: View
    moves: tuple[str, ...] = ()
    tried: tuple[str, ...] = ()
    recalled: Recalled = Recalled()


def confidence(entropies: Sequence[float]) -> float:
    mean = fmean(entropies)
    return 1 / (1 + 0.7 * mean + 0.3 * fmean((each - mean) ** 2 for each in entropies))


class Alternative(Struct):
    """`reply` is None if the text is malformed, and then `fault` says how.

    `log_odds` are those of its trained parts when it was first seen. The rest is filled in once the episode is over.
    """

    text: str
    reply: Reply | None
    fault: str | None
    entropy: float
    confidence: float
    log_odds: list[float] = []
    executed: bool = False
    vrcli: float | None = None
    score: float = 0.0

    @classmethod
    def of(cls, text: str, entropies: Sequence[float]) -> "Alternative":
        """`entropies` has one for each token, in nats."""
        figures = fmean(entropies or [0.0]), confidence(entropies or [0.0])
        try:
            return cls(text, parse(text), None, *figures)
        except MalformedError as error:
            return cls(text, None, str(error), *figures)


class Turn(Struct):
    """A group of alternatives, of which `chosen` was executed. If that is None the command was the fallback."""

    situation: Situation
    alternatives: list[Alternative]
    chosen: int | None
    command: str
    outcome: str
    reward: float
    curiosity: float = 0.0
    discounted: float = 0.0
    surprise: float = 0.0

    @property
    def teaches(self) -> bool:
        return len({each.score for each in self.alternatives}) > 1


class Episode(Struct):
    game: Game
    turns: list[Turn]
    score: float
    won: bool


class Policy(Protocol):
    def begin(self, game: Game) -> None:
        """An episode starts. Only the oracle may look at the game."""

    def propose(self, situation: Situation, count: int) -> list[Alternative]:
        """Fewer than asked for, if requests have failed."""


class Learner(Protocol):
    def update(self, turns: Sequence[Turn], weights: Sequence[float], pace: float) -> dict[str, float]:
        """One step of the optimizer on scored groups, each with its importance weight, at `pace` times its rate."""

    def save(self, folder: Path) -> None: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...
