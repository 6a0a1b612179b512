"""What each kind of task yields: a question that could be asked at one position."""

from collections.abc import Callable
from typing import NamedTuple

from narrative_assets.evaluation.tasks.positions import Position


class Answer(NamedTuple):
    """One answer to a question, and the ids of what it stands for in the world."""

    text: str
    ref: tuple[str, ...]


class Candidate(NamedTuple):
    """A question with its right and its wrong answer. The reader is shown the position's turns and its scene.

    `evidence` is the index of the turn that holds the grounds, or None if they are that something never happened.
    `holds` is a costly last check, which runs only if the candidate is picked.
    """

    position: Position
    question: str
    right: Answer
    wrong: Answer
    evidence: int | None
    holds: Callable[[], bool] = lambda: True
