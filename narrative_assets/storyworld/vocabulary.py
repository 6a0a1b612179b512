"""The names that files give to operators, the editor's own and the dialects', and the types that they take."""

import re
from functools import lru_cache
from typing import Literal, TypeAlias

from narrative_assets.storyworld.scripts import COMPARISONS, CONNECTIVES, FOREIGN, Op

Kind: TypeAlias = Literal["a number", "true or false", "text"]
NUMBER: Kind = "a number"
BOOLEAN: Kind = "true or false"
TEXT: Kind = "text"

ARITHMETIC_COMPARATOR = "Arithmetic Comparator"
BOOLEAN_COMPARATOR = "Boolean Comparator"

EDITOR_OPERATORS = {op.value: op for op in Op if op not in FOREIGN | COMPARISONS | CONNECTIVES}
EDITOR_SUBTYPES = {
    **{(ARITHMETIC_COMPARATOR, op.value): op for op in COMPARISONS},
    **{(BOOLEAN_COMPARATOR, op.value): op for op in CONNECTIVES},
}

_MANY = 10**9
# For each operator: what it gives, what it takes, and its least and most operands. None: it depends on the operands.
SIGNATURES: dict[Op, tuple[Kind | None, Kind | None, int, int]] = {
    **dict.fromkeys((Op.ABS, Op.NEGATE), (NUMBER, NUMBER, 1, 1)),
    **dict.fromkeys((Op.NUDGE, Op.DESIDERATUM, Op.DISTANCE), (NUMBER, NUMBER, 2, 2)),
    **dict.fromkeys((Op.BLEND, Op.CLAMP), (NUMBER, NUMBER, 3, 3)),
    **dict.fromkeys((Op.MEAN, Op.MAX, Op.MIN, Op.ADD, Op.MULTIPLY), (NUMBER, NUMBER, 1, _MANY)),
    **dict.fromkeys(COMPARISONS, (BOOLEAN, NUMBER, 2, 2)),
    **dict.fromkeys(CONNECTIVES, (BOOLEAN, BOOLEAN, 1, _MANY)),
    Op.SUBTRACT: (NUMBER, NUMBER, 2, _MANY),
    Op.NOT: (BOOLEAN, BOOLEAN, 1, 1),
    Op.CONCATENATE: (TEXT, TEXT, 1, _MANY),
    Op.EQUALS: (BOOLEAN, None, 2, _MANY),
    Op.IF: (None, None, 3, _MANY),
}

_SPELLINGS = {
    Op.ADD: "sum add plus +",
    Op.SUBTRACT: "subtract minus -",
    Op.MULTIPLY: "multiply product *",
    Op.MEAN: "mean average",
    Op.MAX: "maximum max",
    Op.MIN: "minimum min",
    Op.ABS: "abs",
    Op.NEGATE: "negation negate",
    Op.NOT: "logicalnot",
    Op.AND: "logicaland",
    Op.OR: "logicalor",
    Op.GT: "greaterthan >",
    Op.GTE: "greaterthanorequalto greaterthanorequal >=",
    Op.LT: "lessthan <",
    Op.LTE: "lessthanorequalto lessthanorequal <=",
    Op.EQUALS: "equalto equal eq ==",
    Op.IF: "ifthenelse",
}


@lru_cache(maxsize=256)
def _folded(name: str) -> str:
    return re.sub(r"[\s_]", "", name).lower()


_ALIASES = {_folded(op.value): op for op in Op} | {
    spelling: op for op, spellings in _SPELLINGS.items() for spelling in spellings.split()
}


def operator_by_any_name(name: object) -> Op | None:
    return _ALIASES.get(_folded(name)) if isinstance(name, str) else None


def is_comparator(name: str) -> bool:
    """Whether the operator's meaning lies in its `operator_subtype`."""
    return _folded(name).endswith("comparator")


def is_inequality(name: object) -> bool:
    return isinstance(name, str) and _folded(name) in ("notequal", "notequals", "notequalto", "ne", "neq", "!=")
