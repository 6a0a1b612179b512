"""Builds scripts from scripts, folding constant conditions on the way."""

from collections.abc import Callable

from narrative_assets.storyworld.scripts import Number, Op, Operation, Script, operation

# Each operator takes two levels of JSON. Lowering may double the depth, and the reader must still accept it.
_DEEPEST = 45
_MOST_NODES = 20_000


def exactly(value: float) -> Number:
    """Build a constant that is not clamped. Lowering gives it a form in the editor."""
    return Number(float(value), False)


def negation(test: Script) -> Script:
    """Build the opposite of a condition."""
    return not test if isinstance(test, bool) else operation(Op.NOT, test)


def all_of(*tests: Script) -> Script:
    """Build the condition that every test holds."""
    return _joined(Op.AND, tests, True)


def any_of(*tests: Script) -> Script:
    """Build the condition that some test holds."""
    return _joined(Op.OR, tests, False)


def _joined(op: Op, tests: tuple[Script, ...], neutral: bool) -> Script:
    left = [test for test in tests if test is not neutral]
    if any(isinstance(test, bool) for test in left):
        return not neutral
    return neutral if not left else left[0] if len(left) == 1 else operation(op, *left)


def with_leaves(script: Script, leaf: Callable[[Script], Script]) -> Script:
    """Rebuild a script, applying `leaf` to each constant and pointer."""
    if isinstance(script, Operation):
        return Operation(script.op, tuple(with_leaves(operand, leaf) for operand in script.operands))
    return leaf(script)


def too_large(script: Script) -> bool:
    """Tell whether a script is too large to write. One that shares its parts may be far larger than its memory."""
    level, nodes = [script], 0
    for _ in range(_DEEPEST):
        level = [operand for node in level if isinstance(node, Operation) for operand in node.operands]
        nodes += len(level)
        if not level or nodes > _MOST_NODES:
            break
    return bool(level)
