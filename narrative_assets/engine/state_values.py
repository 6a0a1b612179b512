"""Backward induction over a complete state graph: from every state, the odds of each stop and the way to it."""

import numpy as np
from numpy.typing import NDArray

from narrative_assets.engine import vm
from narrative_assets.engine.exhaustive import StateSpace


def random_odds(space: StateSpace, goals: NDArray[np.bool_], turns: int) -> vm.Floats:
    """Give, by node and goal, the probability that random play stops at the goal within `turns` choices.

    `goals` marks, by node and goal, the stops that count.
    """
    offsets, odds = space.offsets, goals.astype(np.float64)
    going = np.flatnonzero(np.diff(offsets))
    firsts, counts = offsets[going], np.diff(offsets)[going, None]
    for _ in range(turns if going.size else 0):
        means = np.add.reduceat(odds[space.edges], firsts) / counts
        if np.array_equal(means, odds[going]):
            break
        odds[going] = means
    return odds


def fewest_turns(space: StateSpace, goals: NDArray[np.bool_]) -> vm.Floats:
    """Give, by node and goal, the fewest choices that lead to the goal, or infinity if none do."""
    offsets, turns = space.offsets, np.where(goals, 0.0, np.inf)
    going = np.flatnonzero(np.diff(offsets))
    while going.size:
        nearest = np.minimum.reduceat(turns[space.edges], offsets[going]) + 1
        if np.array_equal(nearest, turns[going]):
            break
        turns[going] = nearest
    return turns
