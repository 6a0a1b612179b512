"""Writes scripts as ink expressions that give the same values, to the last bit where numbers have 64 bits."""

import math
import re
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote

from narrative_assets.conversion.ink.conditions import MARGIN, as_count, facts_of, signed_fact
from narrative_assets.conversion.ink.names import Names
from narrative_assets.storyworld.drafts.logic import TRUE
from narrative_assets.storyworld.model import World
from narrative_assets.storyworld.scripts import (
    BOUND,
    COMPARISONS,
    Event,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    SpoolStatus,
    Text,
    padded,
)

_INFIX = {
    Op.GT: ">",
    Op.GTE: ">=",
    Op.LT: "<",
    Op.LTE: "<=",
    Op.AND: "and",
    Op.OR: "or",
    Op.ADD: "+",
    Op.SUBTRACT: "-",
    Op.MULTIPLY: "*",
}
# ink ranks `and` with `or`, and `-` above `+`, so operators that share a level here are always kept apart by brackets.
_LEVELS = {"and": 1, "or": 1, **dict.fromkeys(("==", ">", ">=", "<", "<="), 2), "+": 3, "-": 3, "*": 4, "": 5}
_CALLS = {Op.NUDGE: "nudge", Op.BLEND: "blend", Op.DESIDERATUM: "closeness", Op.ABS: "abs", Op.CLAMP: "clamp"}
_MIRRORED = str.maketrans("<>", "><")
_LARGEST_LITERAL = 2**31 - 1


class _Code(NamedTuple):
    """An expression, and its outermost binary operator if it has one."""

    text: str
    operator: str = ""


def literal(value: float) -> str | None:
    """Write a number plainly, or give None if inkjs could not compile it, or could not load it once compiled."""
    if abs(value) > _LARGEST_LITERAL:
        return None
    if value == int(value):
        return str(int(value))
    digits = _digits(value)
    return None if re.match(r"\d+\.0", digits) else digits


def _digits(value: float) -> str:
    return format(Decimal(repr(value)), "f")


def _infix(operator: str, *operands: _Code) -> _Code:
    def bracketed(position: int, code: _Code) -> str:
        chains = code.operator == operator and (operator in ("and", "or") or (position == 0 and _LEVELS[operator] > 2))
        return code.text if chains or _LEVELS[code.operator] > _LEVELS[operator] else f"({code.text})"

    if len(operands) == 1:
        return operands[0]
    return _Code(f" {operator} ".join(bracketed(*each) for each in enumerate(operands)), operator)


def _prefix(operator: str, code: _Code) -> _Code:
    # A name is never put in brackets, where ink would read it as a list.
    compound = code.operator or code.text.startswith(("-", "not "))
    return _Code(f"{operator}({code.text})" if compound else operator + code.text)


def _not(code: _Code) -> _Code:
    return _prefix("not ", code)


class Expressions:
    """Writes the scripts of one world. `called` gathers the functions that they need."""

    def __init__(self, world: World, names: Names) -> None:
        self.names, self.facts = names, facts_of(world)
        self.called: set[str] = set()
        self._homes = {option.id: (encounter, option) for encounter in world.encounters for option in encounter.options}
        self._owners = {reaction.id: option for option in world.options() for reaction in option.reactions}

    def write(self, script: Script) -> str:
        """Write a number, or a condition that is only tested. A visit count may stand for true."""
        return self._code(script).text

    def value(self, script: Script) -> str:
        """Write a value that is stored, so that a condition gives true or false."""
        return self._value(script).text

    def number(self, value: float) -> str:
        """Write a constant."""
        plain = literal(value)
        if plain is not None:
            return plain
        if abs(value) > _LARGEST_LITERAL:
            fraction, exponent = math.frexp(value)
            return f"({_digits(fraction)} * POW(2, {exponent}))"
        hundredths = round(value * 100, 4)
        if hundredths / 100 == value and (plain := literal(hundredths)):
            return self.call("percent", plain)
        return self.call("abs", f"-{_digits(value)}")

    def call(self, function: str, *arguments: str) -> str:
        """Write a call, and note that the story needs the function."""
        self.called.add(function)
        return f"{function}({', '.join(arguments)})"

    def _value(self, script: Script) -> _Code:
        code = self._code(script)
        if isinstance(script, Event) and not script.negated and not code.operator:
            return _infix(">", code, _Code("0"))
        return code

    def _code(self, script: Script) -> _Code:
        if isinstance(script, bool):
            return _Code(str(script).lower())
        if isinstance(script, Number):
            return _Code(self.number(script.value))
        if isinstance(script, Text):
            # A text in an expression is only ever compared, so any encoding will do that keeps texts apart.
            return _Code('"' + quote(script.value, safe="").replace("~", "%7E") + '"')
        if isinstance(script, Pointer):
            return self._pointer(script)
        if isinstance(script, Operation):
            return self._operation(script)
        code = _Code(self.names.spool(script.spool)) if isinstance(script, SpoolStatus) else self._event(script)
        return _not(code) if script.negated else code

    def _pointer(self, pointer: Pointer) -> _Code:
        name = _Code(self.names.cell(pointer.cell))
        factor = pointer.coefficient * (TRUE.value if pointer.cell in self.facts else 1)
        if abs(factor) == 1 and pointer.cell not in self.facts:
            return name if factor == 1 else _prefix("-", name)
        return _infix("*", _Code(self.number(factor)), name)

    def _event(self, event: Event) -> _Code:
        """Test the most specific element, and the others only if it does not imply them."""
        tests: list[str] = []
        implied: set[tuple[str, str]] = set()
        for kind, name in reversed(event.named()):
            if (kind, name) in implied:
                continue
            if kind == "encounter":
                tests.append(self.names.knots[name])
                continue
            encounter, option = self._homes[name if kind == "option" else self._owners[name].id]
            implied |= {("encounter", encounter.id), ("option", option.id)}
            if kind == "reaction" and len(option.reactions) > 1:
                tests.append(self.names.flag(option, name))
            else:
                tests.append(f"{self.names.knots[encounter.id]}.{self.names.label(option)}")
        return _infix("and", *map(_Code, tests or ["true"]))

    def _operation(self, script: Operation) -> _Code:
        op, operands = script.op, padded(script)
        if op in COMPARISONS and (special := self._comparison(op, *operands)):
            return special
        if op == Op.EQUALS:
            return _infix("and", *(_infix("==", a, b) for a, b in pairwise(map(self._value, operands))))
        if op == Op.IF:
            if len(operands) == 1:
                return self._value(operands[0])
            rest = Operation(Op.IF, operands[2:])
            return _Code(self.call("either", self.write(operands[0]), self.value(operands[1]), self.write(rest)))
        if op in (Op.AND, Op.OR) and len(operands) == 1:
            return self._value(operands[0])
        codes = [self._code(operand) for operand in operands]
        if op in COMPARISONS and isinstance(operands[0], Number):
            return _infix(_INFIX[op].translate(_MIRRORED), *reversed(codes))
        if op == Op.NEGATE and re.fullmatch(r"-[\d.]+", codes[0].text):
            # The compiler would fold the two signs, and could make a constant that inkjs cannot load.
            return _Code(self.number(-float(codes[0].text)))
        if op in _INFIX:
            return _infix(_INFIX[op], *codes)
        if op in (Op.NOT, Op.NEGATE):
            return _not(codes[0]) if op == Op.NOT else _prefix("-", codes[0])
        texts = [code.text for code in codes]
        if op in (Op.MAX, Op.MIN):
            return _Code(_paired(op.name, texts))
        if op == Op.DISTANCE:
            return _Code(self.call("abs", _infix("-", *codes).text))
        if op == Op.CLAMP and texts[1:] == [str(-BOUND), str(BOUND)]:
            return _Code(self.call("bounded", texts[0]))
        return _Code(self.call(f"mean{len(texts)}" if op == Op.MEAN else _CALLS[op], *texts))

    def _comparison(self, op: Op, left: Script, right: Script) -> _Code | None:
        """The shorter form of a comparison that tests facts, or that must be won by a margin."""
        if op == Op.GTE and isinstance(left, Operation) and isinstance(right, Number):
            if left.op == Op.SUBTRACT and len(left.operands) == 2 and right == MARGIN:
                return _Code(self.call("above", *map(self.write, left.operands)))
            terms = [found for term in left.operands if (found := signed_fact(term, self.facts))]
            if left.op == Op.ADD and len(terms) == len(left.operands):
                text = " ".join(f"{'+' if sign > 0 else '-'} {self.names.cell(cell)}" for sign, cell in terms)
                text, least = text[2:] if terms[0][0] > 0 else f"0 {text}", right.value / TRUE.value
                if len(terms) == terms[0][0] == least == 1:
                    return _Code(text)
                return _Code(f"{text} >= {self.number(least)}", ">=")
        count = as_count(op, left, right, self.facts)
        return None if count is None else self._code(count)


def _paired(function: str, arguments: list[str]) -> str:
    """ink's MIN and MAX take two arguments."""
    half = len(arguments) // 2
    if half == 0:
        return arguments[0]
    return f"{function}({_paired(function, arguments[:half])}, {_paired(function, arguments[half:])})"
