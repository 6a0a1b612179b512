"""Writes scripts and effects so that a draft's parser reads back the same values, to the last bit.

`Decompiler` is for readers only: it rearranges and rounds, which could turn a tie.
"""

import re
from decimal import Decimal
from typing import NamedTuple

from narrative_assets.conversion.drafting.names import Names, is_mark
from narrative_assets.engine.reference import State, evaluate
from narrative_assets.storyworld.drafts.expressions import LIMITS, belief
from narrative_assets.storyworld.drafts.logic import TRUE, is_condition, is_true, joined, negation
from narrative_assets.storyworld.drafts.syntax import COMPARATORS, FUNCTIONS
from narrative_assets.storyworld.model import FACT, Effect, SetProperty, SetSpool
from narrative_assets.storyworld.scripts import (
    BOUND,
    CONNECTIVES,
    FOREIGN,
    ZERO,
    Cell,
    Event,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    SpoolStatus,
    Text,
    operation,
    padded,
    walk,
)

_SIGNS = {op: sign for sign, op in COMPARATORS.items()}
_OPPOSITES = {Op.GT: Op.LTE, Op.GTE: Op.LT, Op.LT: Op.GTE, Op.LTE: Op.GT}
_FUNCTIONS = {op: name for name, op in FUNCTIONS.items()}
_MARK = re.compile(rf"{FACT}(seen|chose|active):(.*)")
# How tightly a phrase holds together.
_SUM, _PRODUCT, _ATOM = range(3)


class Inexpressible(ValueError):
    """A part of a world that cannot be written in the way that was tried."""


class Nudge(NamedTuple):
    """An effect that a draft writes as `VALUE +0.3`. The compiler makes it a blend where it could pass the bound."""

    cell: Cell
    amount: float
    is_blend: bool


def nudge_of(effect: Effect) -> Nudge | None:
    """Recognize either form of a draft's nudge."""
    if isinstance(effect, SetProperty):
        cell = effect.target.cell
        match effect.to:
            case Operation(Op.NUDGE, (old, Number() as amount)) if old == Pointer(cell) and abs(amount.value) <= BOUND:
                return Nudge(cell, amount.value, False)
            case Operation(Op.BLEND, (old, limit, Number() as weight)) if old == Pointer(cell) and limit in LIMITS:
                share = round((weight.value + 1) / 2, 12)
                if 2 * share - 1 == weight.value and 0 < share <= BOUND:
                    return Nudge(cell, share if limit == LIMITS[1] else -share, True)
    return None


def decimal(value: float) -> str:
    """Write a number without an exponent, in the fewest digits that give it back."""
    return format(Decimal(repr(value + 0.0)), "f").removesuffix(".0")


class Notation:
    """Writes the scripts of one world with its draft's names."""

    def __init__(self, names: Names) -> None:
        self._names = names

    def condition(self, script: Script, within: Op | None = None) -> str:
        """Write a condition, in parentheses if it needs them `within` a connective."""
        match script:
            case bool():
                return str(script).lower()
            case SpoolStatus(spool, negated):
                return f"{'not ' * negated}active {self._names.acts[spool]}"
            case Event():
                return self._event(script, within)
            case Operation(Op.NOT, (Operation(op, (left, right)),)) if op in _SIGNS and not self._is_of_facts(left):
                return self.condition(operation(_OPPOSITES[op], left, right))
            case Operation(Op.NOT, (inner,)):
                written = self.condition(inner, Op.NOT)
                return written.removeprefix("not ") if written.startswith("not ") else f"not {written}"
            case Operation(op, (only,)) if op in CONNECTIVES:
                return self.condition(only, within)
            case Operation(op, parts) if op in CONNECTIVES:
                written = f" {op.lower()} ".join(self.condition(part, op) for part in parts)
                return written if within in (None, op) else f"({written})"
            case Operation(Op.IF, (test, then, *rest)):
                otherwise = rest[0] if len(rest) == 1 else Operation(Op.IF, tuple(rest))
                cases = (joined(Op.AND, (test, then)), joined(Op.AND, (negation(test), otherwise)))
                return self.condition(joined(Op.OR, cases), within)
            case Operation(Op.EQUALS, (first, second)):
                return self._equality(first, second, within)
            case Operation(Op.EQUALS, (first, *rest)):
                return self.condition(joined(Op.AND, (operation(Op.EQUALS, first, each) for each in rest)), within)
            case Operation(op, (left, right)):
                return self._count(script) or self._comparison(_SIGNS[op], left, right)
        raise Inexpressible(f"{script!r} is not a condition")

    def formula(self, script: Script) -> str:
        """Write a number's script."""
        return self._formula(script)[0]

    def alone(self, script: Script) -> str:
        """Write a formula that stands where a bare number has to be within the bound."""
        value = self._constant(script)
        return self.formula(script) + " + 0" * (value is not None and abs(value) > BOUND)

    def effect(self, effect: Effect, is_bounded: bool) -> str:
        """Write an effect. `is_bounded` says whether the compiler will turn nudges into blends."""
        names = self._names
        if isinstance(effect, SetSpool):
            if isinstance(effect.to, bool):
                return f"{'open' if effect.to else 'close'} {names.acts[effect.spool]}"
            return f"active {names.acts[effect.spool]} = {self.condition(effect.to)}"
        cell, to = effect.target.cell, effect.to
        if cell in names.facts:
            return f"{'set' if to == TRUE else 'clear'} {names.facts[cell]}"
        target = names.values[cell]
        if (nudge := nudge_of(effect)) and (is_bounded or not nudge.is_blend):
            return f"{target} {'-' if nudge.amount < 0 else '+'}{decimal(abs(nudge.amount))}"
        if share := self._share_of_truth(cell, to):
            return f"{target} toward truth" + f" {decimal(share)}" * (share != 0.5)
        if isinstance(to, Operation) and to.op is Op.CLAMP and to.operands[1:] == LIMITS:
            inner = to.operands[0]
            return f"{target} = {self.formula(inner if self._is_arithmetic(inner) else to)}"
        return f"{target} = {self.formula(to)}" + " unclamped" * self._may_be_clamped(to)

    def _share_of_truth(self, cell: Cell, to: Script) -> float | None:
        _, axis, *about = self._names.values[cell].split(".")
        truth = (about[0], belief(axis, len(about) - 1), *about[1:]) if about else None
        match to:
            case Pointer(source, 1) if truth and self._names.cells.get(source) == truth:
                return 1.0
            case Operation(Op.BLEND, (old, Pointer(source, 1), Number() as weight)) if truth and old == Pointer(cell):
                share = round((weight.value + 1) / 2, 12)
                is_exact = round(2 * share - 1, 12) == weight.value and 0 < share < 1
                return share if is_exact and self._names.cells.get(source) == truth else None
        return None

    def _is_arithmetic(self, script: Script) -> bool:
        """Say whether the parser is sure to clamp this. A sum of one term is written as that term."""
        return any(isinstance(n, Operation) and n.op in FOREIGN and len(n.operands) > 1 for n in walk(script))

    def _may_be_clamped(self, script: Script) -> bool:
        return self._is_arithmetic(script) or any(
            (isinstance(node, Pointer) and node.coefficient not in (1, -1)) or abs(self._constant(node) or 0) > BOUND
            for node in walk(script)
        )

    def _event(self, event: Event, within: Op | None) -> str:
        names = self._names
        scene, choice = event.encounter and names.scenes[event.encounter], event.option and names.choices[event.option]
        is_implied = bool(choice and choice.startswith(f"{scene}."))
        tests = [scene and not is_implied and f"seen {scene}", choice and f"chose {choice}"]
        parts = [part for part in (*tests, event.reaction and names.outcomes[event.reaction]) if part]
        written = " and ".join(parts)
        written = f"({written})" if len(parts) > 1 and (event.negated or within not in (None, Op.AND)) else written
        return "not " * event.negated + written

    def _equality(self, first: Script, second: Script, within: Op | None) -> str:
        if is_condition(first):
            return self.condition(operation(Op.IF, first, second, negation(second)), within)
        if isinstance(first, Text) and isinstance(second, Text):
            return self.condition(first == second)
        return f"equals({self.formula(first)}, {self.formula(second)})"

    def _comparison(self, sign: str, left: Script, right: Script) -> str:
        is_plain = all(not isinstance(side, Operation) or len(padded(side)) == 1 for side in (left, right))
        write = self.alone if is_plain else self.formula
        return f"{write(left)} {sign} {write(right)}"

    def _fact(self, script: Script) -> str | None:
        """Write the test of a fact, or the test that one of the compiler's facts stands for."""
        if not isinstance(script, Pointer) or script.cell in self._names.values:
            return None
        if script.cell in self._names.facts or not is_mark(script.cell):
            return self._names.facts.get(script.cell)
        word, name = next(_MARK.finditer(script.cell[1])).groups()
        known = {"seen": self._names.scenes, "chose": self._names.choices, "active": self._names.acts}[word]
        # A choice that the compiler left out is never made.
        return f"{word} {known[name]}" if name in known else "false"

    def _is_of_facts(self, script: Script) -> bool:
        return any(map(self._fact, walk(script)))

    def _count(self, comparison: Operation) -> str | None:
        """Write a threshold on a fact, or on the mean of some facts, as the number of them that must hold."""
        left, right = comparison.operands
        if comparison == is_true(Pointer(getattr(left, "cell", ()))) and (fact := self._fact(left)):
            return fact
        if not isinstance(right, Number):
            return None
        wanted: dict[Cell, bool] = {}
        for term in left.operands if isinstance(left, Operation) and left.op is Op.MEAN else (left,):
            inner = term.operands[0] if isinstance(term, Operation) and term.op is Op.NEGATE else term
            if isinstance(inner, Number):
                continue
            if not isinstance(inner, Pointer) or inner.coefficient != 1 or inner.cell not in self._names.facts:
                return None
            if inner.cell in wanted:
                return None
            wanted[inner.cell] = inner is term
        if not wanted:
            return None

        def holds(count: int) -> bool:
            values = {cell: TRUE.value * (truth == (n < count)) for n, (cell, truth) in enumerate(wanted.items())}
            return bool(evaluate(comparison, State(values, set(), set())))

        least = next((count for count in range(len(wanted) + 1) if holds(count) != holds(0)), None)
        if least is None:
            return self.condition(holds(0))
        tests = ", ".join("not " * (not truth) + self._names.facts[cell] for cell, truth in wanted.items())
        return "not " * holds(0) + f"at least {least} of ({tests})"

    def _constant(self, script: Script) -> float | None:
        if isinstance(script, Pointer) and script.cell in self._names.constants:
            return script.coefficient * self._names.constants[script.cell]
        if isinstance(script, Operation) and script.op in (Op.ADD, Op.MULTIPLY) and len(script.operands) == 1:
            return self._constant(script.operands[0])
        return script.value if isinstance(script, Number) else None

    def _formula(self, script: Script) -> tuple[str, int]:
        if (value := self._constant(script)) is not None:
            return decimal(value), _ATOM
        match script:
            case Pointer(cell, coefficient):
                fact = self._fact(script)
                name = f"if({fact}, {decimal(TRUE.value)}, 0)" if fact else self._names.values[cell]
                if abs(coefficient) == 1:
                    return "-" * (coefficient < 0) + name, _ATOM
                return f"{decimal(coefficient)} * {name}", _PRODUCT
            case Operation(Op.ADD | Op.MULTIPLY, (only,)):
                return self._formula(only)
            case Operation(Op.NEGATE, (inner,)):
                written = self._tight(inner, _ATOM)
                return written.removeprefix("-") if written[0] == "-" or written == "0" else f"-{written}", _ATOM
            case Operation(Op.ADD | Op.SUBTRACT as op, (first, *rest)):
                written = self.formula(first)
                for term in (self._tight(each, _PRODUCT) for each in rest):
                    written += f" {'-' if (term[0] == '-') == (op is Op.ADD) else '+'} {term.removeprefix('-')}"
                return written, _SUM
            case Operation(Op.MULTIPLY, (first, *rest)):
                return " * ".join([self._tight(first, _PRODUCT), *(self._tight(f, _ATOM) for f in rest)]), _PRODUCT
            case Operation(Op.MEAN) if terms := self._summed(script):
                return self._formula(Operation(Op.ADD, terms))
            case Operation(op) if op in _FUNCTIONS:
                operands = (self.condition(o) if is_condition(o) else self.formula(o) for o in padded(script))
                return f"{_FUNCTIONS[op]}({', '.join(operands)})", _ATOM
        raise Inexpressible("a condition compares texts that can vary")

    def _summed(self, mean: Operation) -> tuple[Script, ...]:
        """Give the terms of a sum that was written for the editor as a mean. Dividing by a power of two is exact."""
        count, terms = len(mean.operands), list[Script]()
        is_scaled = any(isinstance(each, Pointer) and abs(each.coefficient) != 1 for each in mean.operands)
        if count < 2 or count & (count - 1) or not is_scaled:
            return ()
        for each in mean.operands:
            if (value := self._constant(each)) is not None:
                terms += [Number(value / count, False)] * (each != ZERO)
            elif isinstance(each, Pointer):
                terms.append(Pointer(each.cell, each.coefficient / count))
            else:
                return ()
        return tuple(terms)

    def _tight(self, script: Script, level: int) -> str:
        written, holds = self._formula(script)
        return written if holds >= level else f"({written})"
