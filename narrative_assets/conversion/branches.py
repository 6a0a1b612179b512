"""Chooses between numbers without If Then, which the exported page cannot evaluate.

No operator turns a condition into a number. So a condition is rebuilt as a *side*: a number that is at least 1 where
it holds and at most -1 where it does not. A comparison's side is the difference of its operands, hugely magnified.
"""

from collections.abc import Sequence

from narrative_assets.conversion.building import exactly
from narrative_assets.storyworld.scripts import ZERO, Number, Op, Operation, Script, operation

# Blend(0, x, w) is x times (w + 1) / 2. This weight becomes the coefficient 1e14, which the reader still accepts.
_MAGNIFIER = exactly(5e13)
# A float that is not equal to a threshold of this size differs from it by more than two magnifiers need.
_PLAIN_THRESHOLD = 1e-9


def compared(op: Op, a: Script, b: Script) -> Script:
    """Build the side of a comparison. It is right unless the operands differ, and by less than 1e-52."""
    if op in (Op.LT, Op.LTE):
        a, b = b, a
    stages = 2 if any(isinstance(x, Number) and abs(x.value) >= _PLAIN_THRESHOLD for x in (a, b)) else 4
    gap = a if b == ZERO else operation(Op.MEAN, a, opposite(b))
    for _ in range(stages):
        gap = operation(Op.BLEND, ZERO, gap, _MAGNIFIER)
    return operation(Op.MEAN, gap, exactly(2 if op in (Op.GTE, Op.LTE) else -2))


def opposite(number: Script) -> Script:
    """Negate a number, or a side."""
    if isinstance(number, Number):
        return exactly(-number.value)
    if isinstance(number, Operation) and number.op is Op.NEGATE:
        return number.operands[0]
    return operation(Op.NEGATE, number)


def chosen(sides: Sequence[Script], values: Sequence[Script]) -> Script:
    """Build the value of the first side that holds, or the last value, which has no side."""
    if not sides:
        return values[0]
    # Halving keeps a long chain of conditions shallow.
    half = (len(sides) + 1) // 2
    early = sides[0] if half == 1 else operation(Op.MAX, *sides[:half])
    return _either(early, chosen(sides[: half - 1], values[:half]), chosen(sides[half:], values[half:]))


def _either(side: Script, then: Script, otherwise: Script) -> Script:
    if isinstance(side, Number):
        return then if side.value > 0 else otherwise
    if isinstance(then, Number) and isinstance(otherwise, Number) and max(abs(then.value), abs(otherwise.value)) <= 1:
        if then.value < otherwise.value:
            side, then, otherwise = opposite(side), otherwise, then
        return operation(Op.CLAMP, side, otherwise, then)
    # One Blend between the two would round. Each of these is exactly its value or 0.
    weight = operation(Op.CLAMP, side, exactly(-1), exactly(1))
    terms = ((then, weight), (otherwise, opposite(weight)))
    return operation(Op.ADD, *(operation(Op.BLEND, ZERO, value, each) for value, each in terms))
