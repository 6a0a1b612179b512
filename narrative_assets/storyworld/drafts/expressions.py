"""The little language of a draft's gates, conditions, priorities and effects.

It compiles only to nodes on which the editor and its exported page agree: no If Then, and no coefficient but 1.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from narrative_assets.storyworld.diagnostics import quoted
from narrative_assets.storyworld.model import Effect, SetProperty, SetSpool
from narrative_assets.storyworld.scripts import (
    BOUND,
    ZERO,
    Event,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    SpoolStatus,
    operation,
)

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_VALUE = r"[A-Za-z]\w*(?:\.\w+){1,2}"
_COMPARISON = re.compile(rf"({_VALUE})\s*(>=|<=|>|<)\s*({_NUMBER}|{_VALUE})")
_STATUS = re.compile(r"(not\s+)?(seen|active)\s+(\w+)")
_CHANGE = re.compile(rf"({_VALUE})\s*(\+=?|-=?|=)\s*({_NUMBER})")
_SWITCH = re.compile(r"(open|close)\s+(\w+)")
_COMPARATORS = {">=": Op.GTE, "<=": Op.LTE, ">": Op.GT, "<": Op.LT}
# A desirability cannot tell > from >=, so a strict comparison has to be won by this much.
_STRICTLY = 1e-9


class ExpressionError(ValueError):
    """A condition, effect or priority of a draft that cannot be compiled."""


def belief(axis: str) -> str:
    """The id of the property that holds what one character thinks of another on this axis."""
    return "p" + axis


@dataclass(frozen=True)
class Scope:
    """The names that a draft declares, and the parsers that resolve them."""

    cast: Collection[str]
    axes: Collection[str]
    acts: Collection[str]
    scenes: Collection[str]

    def gate(self, source: str) -> Script:
        """True or false: comparisons, `seen SCENE` and `active ACT`, joined by `and` and `or`."""
        return _clauses(source, self._test, Op.AND, Op.OR) if source.strip() else True

    def when(self, source: str) -> Script:
        """A desirability: 0 if the condition holds and less if not. The first of equals wins, as a draft promises."""
        if not source.strip():
            return ZERO
        return operation(Op.MIN, _clauses(source, self._margin, Op.MIN, Op.MAX), ZERO)

    def priority(self, source: str) -> Script:
        """A number, a value, or a value with a minus before it."""
        source = source.strip()
        if not source:
            return ZERO
        if re.fullmatch(_NUMBER, source):
            return _number(source)
        if not re.fullmatch(rf"-?{_VALUE}", source):
            raise ExpressionError(f"{quoted(source)} is not a priority such as '0.5' or 'ana.Wary_Trusting'")
        return operation(Op.NEGATE, self._value(source[1:])) if source[0] == "-" else self._value(source)

    def effect(self, source: str) -> Effect:
        """Parse one effect: a change to a value, or a switch of an act."""
        if change := _CHANGE.fullmatch(source.strip()):
            target, amount = self._value(change[1]), _number(change[3])
            if change[2] == "=":
                return SetProperty(target, amount)
            signed = Number(-amount.written) if change[2][0] == "-" else amount
            return SetProperty(target, Operation(Op.NUDGE, (target, signed)))
        if switch := _SWITCH.fullmatch(source.strip()):
            return SetSpool(_declared(switch[2], self.acts, "acts"), switch[1] == "open")
        raise ExpressionError(f"{quoted(source)} is not an effect such as 'ana.Wary_Trusting +0.2' or 'open act2'")

    def _value(self, source: str) -> Pointer:
        character, axis, *about = source.split(".")
        for name in (character, *about):
            _declared(name, self.cast, "cast")
        _declared(axis, self.axes, "axes")
        return Pointer((character, belief(axis), *about) if about else (character, axis))

    def _comparison(self, source: str) -> tuple[Op, Script, Script] | None:
        match = _COMPARISON.fullmatch(source)
        if match is None:
            return None
        right = self._value(match[3]) if match[3][0].isalpha() else _number(match[3])
        return _COMPARATORS[match[2]], self._value(match[1]), right

    def _test(self, source: str) -> Script:
        if comparison := self._comparison(source):
            return operation(*comparison)
        status = _STATUS.fullmatch(source)
        if status is None:
            raise ExpressionError(f"{quoted(source)} is not a test such as 'ana.Wary_Trusting >= 0.3' or 'seen cellar'")
        test: Script
        if status[2] == "seen":
            test = Event(_declared(status[3], self.scenes, "scenes"))
        else:
            test = SpoolStatus(_declared(status[3], self.acts, "acts"))
        return operation(Op.NOT, test) if status[1] else test

    def _margin(self, source: str) -> Script:
        """A number that is at least 0 where the comparison holds."""
        comparison = self._comparison(source)
        if comparison is None:
            raise ExpressionError(f"{quoted(source)} is not a comparison such as 'ana.Wary_Trusting >= 0.3'")
        op, left, right = comparison
        greater, lesser = (left, right) if op in (Op.GT, Op.GTE) else (right, left)
        negated = Number(0.0 - lesser.written) if isinstance(lesser, Number) else operation(Op.NEGATE, lesser)
        handicap = (Number(-_STRICTLY),) if op in (Op.GT, Op.LT) else ()
        return operation(Op.MEAN, greater, negated, *handicap)


def _clauses(source: str, term: Callable[[str], Script], both: Op, either: Op) -> Script:
    def joined(op: Op, parts: list[Script]) -> Script:
        return parts[0] if len(parts) == 1 else Operation(op, tuple(parts))

    clauses = " ".join(source.split()).split(" or ")
    return joined(either, [joined(both, [term(part) for part in clause.split(" and ")]) for clause in clauses])


def _number(source: str) -> Number:
    if abs(float(source)) > BOUND:
        raise ExpressionError(f"{quoted(source)} is outside ±{BOUND}")
    return Number(float(source))


def _declared(name: str, names: Collection[str], where: str) -> str:
    if name not in names:
        raise ExpressionError(f"{quoted(name)} is not in `{where}`")
    return name
