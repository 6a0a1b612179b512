"""Recognizes desirabilities that only say "this one, if its test holds"."""

from typing import NamedTuple

from narrative_assets.storyworld.drafts.decompiler import given, linear
from narrative_assets.storyworld.model import Option
from narrative_assets.storyworld.scripts import Op, Operation, Script, walk


class _Step(NamedTuple):
    """A desirability that is `high` while its test holds, and `low` otherwise."""

    test: Script
    high: float
    low: float


def step_conditions(option: Option) -> list[Script] | None:
    """Give a condition for each reaction, of which the first that holds wins. Gives None if it is not that simple."""
    steps = [step for reaction in option.reactions if (step := _step(reaction.desirability))]
    if len(steps) < len(option.reactions):
        return None
    for n, step in enumerate(steps[:-1]):
        later = steps[n + 1 :]
        ceiling, floor = max(max(s.high, s.low) for s in later), max(min(s.high, s.low) for s in later)
        if not (step.high >= ceiling and max(step.low, -1) < floor):
            return None
    return [*(step.test for step in steps[:-1]), True]


def _step(script: Script) -> _Step | None:
    tests = (node.operands[0] for node in walk(script) if isinstance(node, Operation) and node.op is Op.IF)
    test = next(tests, True)
    high, low = (linear(given(script, test, truth)) for truth in (True, False))
    return _Step(test, high[()], low[()]) if high and low and high.keys() == low.keys() == {()} else None
