"""Works out a list of conditions from what they decided.

The compiler simplifies each copy's conditions by what that copy knows. Here they are put together again from cases:
a case gives the truth of some tests, and stands for every state that agrees with it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from narrative_assets.conversion.drafting.notation import Inexpressible
from narrative_assets.storyworld.drafts.logic import assuming, joined, negation
from narrative_assets.storyworld.scripts import COMPARISONS, CONNECTIVES, Number, Op, Operation, Script, operation

Case: TypeAlias = dict[Script, bool]

_MIRRORED = {Op.GT: Op.LT, Op.GTE: Op.LTE, Op.LT: Op.GT, Op.LTE: Op.GTE}
_MOST_CASES = 5000


def normal(condition: Script) -> Script:
    """Spell each comparison in one way: with `>=` or `<=`, perhaps negated, and with a constant on the right."""
    if not isinstance(condition, Operation):
        return condition
    op = condition.op
    if op is Op.NOT:
        return negation(normal(condition.operands[0]))
    if op in CONNECTIVES:
        return joined(op, dict.fromkeys(map(normal, condition.operands)))
    if op not in COMPARISONS:
        return condition
    left, right = map(_unnegated, condition.operands)
    if not isinstance(right, Number) and (isinstance(left, Number) or op in (Op.LTE, Op.GT)):
        op, left, right = _MIRRORED[op], right, left
    if op in (Op.GT, Op.LT):
        return negation(operation(Op.LTE if op is Op.GT else Op.GTE, left, right))
    return operation(op, left, right)


def _unnegated(script: Script) -> Script:
    match script:
        case Operation(Op.NEGATE, (Operation(Op.NEGATE, (inner,)),)):
            return _unnegated(inner)
        case Operation(Op.NEGATE, (Number(written, bounded),)):
            return Number(0.0 - written, bounded)
    return script


def tests_in(condition: Script) -> Iterator[Script]:
    """Yield the parts of a condition that are not made of others."""
    if isinstance(condition, Operation) and (condition.op is Op.NOT or condition.op in CONNECTIVES):
        for part in condition.operands:
            yield from tests_in(part)
    elif not isinstance(condition, bool):
        yield condition


def first_holding(conditions: Sequence[Script], case: Case) -> list[tuple[Case, int]]:
    """Split a case until each part says which condition is the first to hold. The last is taken to hold."""
    decided, pending = [], [(case, 0)]
    while pending:
        case, index = pending.pop()
        left = True if index == len(conditions) - 1 else assuming(conditions[index], case)
        if left is True:
            decided.append((case, index))
        elif left is False:
            pending.append((case, index + 1))
        else:
            test = next(tests_in(left))
            pending += [(case | {test: truth}, index) for truth in (False, True)]
        if len(decided) > _MOST_CASES:
            raise Inexpressible("its conditions have too many cases")
    return decided


def conditions_for(cases: Iterable[tuple[Case, int]], guesses: Sequence[Sequence[Script]]) -> list[Script]:
    """Find conditions of which the first to hold is, in each case, the one of its number.

    `guesses` has some for each number. One that fits is preferred, since it is likely to be what the author wrote.
    """
    unique = list({(frozenset(case.items()), index): (case, index) for case, index in cases}.values())
    conditions: list[Script] = []
    for number, tried in enumerate(guesses[:-1]):
        wanted = [case for case, index in unique if index == number]
        later = [case for case, index in unique if index > number]
        fitting = (
            guess
            for guess in sorted(dict.fromkeys(tried), key=lambda guess: -len(list(tests_in(guess))))
            if all(assuming(guess, case) is True for case in wanted)
            and all(assuming(guess, case) is False for case in later)
        )
        guess = next(fitting, None)
        preferred = {test for each in tried for test in tests_in(each)}
        conditions.append(_separating(wanted, later, preferred) if guess is None else guess)
    return [*conditions, True]


def _separating(wanted: list[Case], unwanted: list[Case], preferred: set[Script]) -> Script:
    """Cover the wanted cases, each with as few of its tests as still rule out every unwanted one."""

    def excludes(term: Case) -> bool:
        return all(any(case.get(test) is (not truth) for test, truth in term.items()) for case in unwanted)

    terms: list[Case] = []
    for case in wanted:
        if any(term.items() <= case.items() for term in terms):
            continue
        if not excludes(case):
            raise Inexpressible("nothing tells its variants apart")
        term = case
        for test in sorted(case, key=preferred.__contains__):
            if excludes(shorter := {other: truth for other, truth in term.items() if other != test}):
                term = shorter
        terms.append(term)
    literals = ([test if truth else negation(test) for test, truth in term.items()] for term in terms)
    return joined(Op.OR, (joined(Op.AND, each) for each in literals))
