"""Prioritized replay of scored groups (Schaul and others, 2016)."""

import random

import numpy as np

from training.agent.turns import Turn

_ALPHA, _FIRST_BETA = 0.6, 0.4


class Replay:
    """The oldest groups leave first: kept by priority, the buffer would fill with the surprises of a novice."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.turns: list[Turn] = []

    def add(self, turns: list[Turn]) -> None:
        self.turns = (self.turns + turns)[-self._size :]

    def draw(self, count: int, share_done: float) -> tuple[list[Turn], list[float]]:
        """The more surprising a group was the likelier it is, and its weight undoes that: wholly, by the run's end."""
        if not (self.turns and count):
            return [], []
        priorities = (np.abs([turn.surprise for turn in self.turns]) + 1e-3) ** _ALPHA
        odds = priorities / priorities.sum()
        # Not numpy's generator: importing TextWorld draws from that, which a resumed run does at another moment.
        rows = random.choices(range(len(odds)), odds.tolist(), k=count)
        weights = (len(odds) * odds[rows]) ** -(_FIRST_BETA + (1 - _FIRST_BETA) * share_done)
        return [self.turns[row] for row in rows], (weights / weights.mean()).tolist()
