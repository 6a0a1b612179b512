"""What each kind of task yields: a question that could be asked at one position."""

from collections.abc import Callable
from typing import NamedTuple

from narrative_assets.evaluation.tasks.positions import Position, Turn
from narrative_assets.evaluation.tasks.task import Difficulty


class Choice(NamedTuple):
    """One answer to a question, and what it stands for in the world."""

    text: str
    ref: tuple[str, ...]


class Candidate(NamedTuple):
    """A question with its right and its wrong answer.

    The reader is shown `turns`, if they differ from the position's own, and then the position's scene.
    `holds` is a costly last check, which runs only if the candidate is picked.
    """

    position: Position
    question: str
    right: Choice
    wrong: Choice
    difficulty: Difficulty
    turns: tuple[Turn, ...] | None = None
    holds: Callable[[], bool] | None = None


def by_distance(position: Position, turn: int) -> Difficulty:
    """Rate a question by the number of scenes that the reader has to look back, to the turn with this index."""
    back = len(position.turns) - turn
    return "easy" if back <= 2 else "medium" if back <= 4 else "hard"
