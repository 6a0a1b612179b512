"""Rewrites foreign arithmetic with the editor's operators.

Gates and desirabilities often tie, so the result must be equal to the last bit. Multiplying by a power of two never
rounds, and everything here is built from that. Only a product of two varying values has no exact form.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from narrative_assets.storyworld.scripts import (
    BOUND,
    CONNECTIVES,
    PADDED,
    ZERO,
    Cell,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    operation,
)

RESERVED_VALUE = 0.5
# Scaling the operands of these by a positive factor scales the result.
_HOMOGENEOUS = PADDED | {Op.ABS, Op.NEGATE}


class Lowering:
    """Rewrites scripts for the editor. Large constants are multiples of `reserved`, a cell fixed at RESERVED_VALUE."""

    def __init__(self, reserved: Cell, cell: Callable[[Cell], Cell]) -> None:
        self._reserved = reserved
        self._cell = cell
        self.uses_reserved = False
        self.inexact_products = 0

    def lower(self, script: Script) -> Script:
        """Rewrite a script with the editor's operators alone."""
        if isinstance(script, Pointer):
            return Pointer(self._cell(script.cell), script.coefficient)
        if isinstance(script, Number):
            return script if script.bounded else self.constant(script.written)
        if not isinstance(script, Operation):
            return script
        first, *rest = operands = [self.lower(operand) for operand in script.operands]
        match script.op:
            case Op.ADD:
                return self._sum(operands)
            case Op.SUBTRACT:
                return self._sum([first, *(self._scaled(term, -1) for term in rest)])
            case Op.DISTANCE:
                return operation(Op.ABS, self._sum([first, self._scaled(rest[0], -1)]))
            case Op.MULTIPLY:
                return reduce(self._product, operands)
            case Op.CLAMP:
                return operation(Op.MAX, operation(Op.MIN, first, rest[1]), rest[0])
        return first if script.op in CONNECTIVES and not rest else Operation(script.op, tuple(operands))

    def constant(self, value: float) -> Script:
        """Build a script for a constant, which may lie outside the editor's range."""
        if abs(value) <= BOUND:
            return Number(value + 0.0)
        self.uses_reserved = True
        return Pointer(self._reserved, value / RESERVED_VALUE)

    def _fixed_value(self, script: Script) -> float | None:
        if isinstance(script, Pointer) and script.cell == self._reserved:
            return script.coefficient * RESERVED_VALUE
        return script.value if isinstance(script, Number) else None

    def _sum(self, terms: Sequence[Script]) -> Script:
        """The mean of n terms, each times n. Zeros make n a power of two."""
        if len(terms) == 1:
            return terms[0]
        count = 1 << (len(terms) - 1).bit_length()
        return operation(Op.MEAN, *(self._scaled(term, count) for term in terms), *[ZERO] * (count - len(terms)))

    def _scaled(self, script: Script, factor: float) -> Script:
        """`factor` is a power of two, or minus one."""
        if factor == 1:
            return script
        if (value := self._fixed_value(script)) is not None:
            return self.constant(value * factor)
        if isinstance(script, Pointer):
            return Pointer(script.cell, script.coefficient * factor)
        if factor < 0:
            return operation(Op.NEGATE, self._scaled(script, -factor))
        if isinstance(script, Operation) and script.op in _HOMOGENEOUS | {Op.BLEND, Op.IF}:
            last = len(script.operands) - 1
            kept = {Op.BLEND: {last}, Op.IF: set(range(0, last, 2))}.get(script.op, set())
            parts = (part if n in kept else self._scaled(part, factor) for n, part in enumerate(script.operands))
            return Operation(script.op, tuple(parts))
        return operation(Op.BLEND, ZERO, script, self.constant(2 * factor - 1))

    def _product(self, a: Script, b: Script) -> Script:
        """Blend(0, x, w) is x times (w + 1) / 2."""
        if self._fixed_value(b) is None:
            a, b = b, a
        factor, other = self._fixed_value(b), self._fixed_value(a)
        if factor is None:
            self.inexact_products += 1
            return operation(Op.BLEND, ZERO, a, self._sum([self._scaled(b, 2), self.constant(-1)]))
        if other is not None or factor == 0:
            return self.constant((other or 0) * factor)
        if isinstance(a, Pointer) and abs(math.frexp(a.coefficient)[0]) == 0.5:
            return Pointer(a.cell, a.coefficient * factor)
        # For a fraction from 0.5 to 1, both 2f - 1 and the way back are exact.
        fraction, exponent = math.frexp(abs(factor))
        return operation(
            Op.BLEND, ZERO, self._scaled(a, math.copysign(2.0**exponent, factor)), self.constant(2 * fraction - 1)
        )
