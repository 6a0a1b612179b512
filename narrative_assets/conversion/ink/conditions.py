"""Recovers the conditions that a draft's author wrote from the arithmetic to which they were compiled.

Every rewriting here is exact: the result is true in just the states in which the original is.
"""

from collections.abc import Sequence

from narrative_assets.engine.reference import State, evaluate
from narrative_assets.storyworld.drafts.logic import STRICTLY, TRUE, assuming, conditions_in, joined, negation
from narrative_assets.storyworld.model import SetProperty, World, is_fact
from narrative_assets.storyworld.scripts import (
    CONNECTIVES,
    ZERO,
    Cell,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    operation,
    padded,
)

# The margin by which a draft's strict comparison must be won, and which the ink function `above` asks for.
MARGIN = Number(STRICTLY)
_MOST_CASES = 2000
_NO_STATE = State({}, set(), set())


def facts_of(world: World) -> frozenset[Cell]:
    """Find the named facts that only ever hold a fact's two values, and so can be true or false in ink."""
    facts = {cell for cell, value in world.initial.items() if is_fact(cell[1]) and value in (0, TRUE.value)}
    effects = (effect for reaction in world.reactions() for effect in reaction.effects)
    return frozenset(
        facts - {e.target.cell for e in effects if isinstance(e, SetProperty) and e.to not in (ZERO, TRUE)}
    )


def signed_fact(script: Script, facts: frozenset[Cell]) -> tuple[int, Cell] | None:
    """Return the sign and the cell, if the script is a fact or its negation."""
    match script:
        case Pointer(cell=cell, coefficient=1) if cell in facts:
            return 1, cell
        case Operation(op=Op.NEGATE, operands=(Pointer(cell=cell, coefficient=1),)) if cell in facts:
            return -1, cell
    return None


def as_count(op: Op, left: Script, right: Script, facts: frozenset[Cell], strictly: bool = False) -> Script | None:
    """Rewrite the comparison of a fact, or a mean of facts, with a constant as `sum of facts >= n` or its negation."""
    tally = right if isinstance(left, Number) else left
    terms = padded(tally) if isinstance(tally, Operation) and tally.op == Op.MEAN else (tally,)
    counted = tuple(term for term in terms if term != ZERO)
    signs = [found[0] for term in counted if (found := signed_fact(term, facts))]
    if not signs or len(signs) < len(counted) or not isinstance(left if tally is right else right, Number):
        return None

    def holds(count: int) -> bool:
        value = Number(count * TRUE.value / len(terms), bounded=False)
        sides = (left, value) if tally is right else (value, right)
        return bool(evaluate(_above(*sides) if strictly else operation(op, *sides), _NO_STATE))

    counts = range(-signs.count(-1), signs.count(1) + 1)
    lowest = holds(counts[0])
    turn = next((count for count in counts if holds(count) != lowest), None)
    if turn is None:
        return lowest
    reached = operation(Op.GTE, Operation(Op.ADD, counted), Number(turn * TRUE.value, bounded=False))
    return negation(reached) if lowest else reached


def first_match_tests(desirabilities: Sequence[Script], facts: frozenset[Cell]) -> list[Script] | None:
    """Give a test for each reaction such that the first to pass is the most desirable, or None if there are none.

    A draft's desirability is 0 where its conditions hold and less elsewhere. If no reaction's hold, the nearest miss
    wins, which tests cannot express. So it must be certain that one passes.
    """
    tests = []
    for desirability in desirabilities:
        conditions = conditions_in(desirability)
        if conditions is None:
            return None
        tests.append(joined(Op.AND, dict.fromkeys(_exact(condition, facts) for condition in conditions)))
    return tests if _always(joined(Op.OR, tests)) else None


def _exact(condition: Script, facts: frozenset[Cell]) -> Script:
    if not isinstance(condition, Operation):
        return condition
    if condition.op in CONNECTIVES:
        return joined(condition.op, (_exact(part, facts) for part in condition.operands))
    left, right = map(_unnegated, condition.operands)
    strictly = condition.op == Op.GT
    count = as_count(condition.op, left, right, facts, strictly)
    if count is not None:
        return count
    test = _above(left, right) if strictly else operation(Op.GTE, left, right)
    return bool(evaluate(test, _NO_STATE)) if isinstance(left, Number) and isinstance(right, Number) else test


def _above(left: Script, right: Script) -> Script:
    return operation(Op.GTE, operation(Op.SUBTRACT, left, right), MARGIN)


def _unnegated(script: Script) -> Script:
    match script:
        case Operation(op=Op.NEGATE, operands=(Number() as number,)):
            return Number(0.0 - number.value, bounded=False)
        case Operation(op=Op.NEGATE, operands=(Operation(op=Op.NEGATE, operands=(inner,)),)):
            return inner
    return script


def _always(condition: Script) -> bool:
    """Whether the condition holds however its comparisons turn out. False also if the proof is too long."""
    pending = [condition]
    for _ in range(_MOST_CASES):
        if not pending:
            return True
        case = atom = pending.pop()
        if case is False:
            return False
        while isinstance(atom, Operation) and atom.op in (Op.AND, Op.OR, Op.NOT):
            atom = atom.operands[0]
        if case is not True:
            pending += (assuming(case, {atom: truth}) for truth in (True, False))
    return False
