"""The names in the format: each element's keys, and the operators of every dialect with the types that they take."""

import re
from functools import lru_cache
from typing import Literal, TypeAlias

from narrative_assets.storyworld.scripts import COMPARISONS, CONNECTIVES, FOREIGN, Op

EDITOR_VERSION = "0.1.9"
WILD = "wild"

_META = "creation_index creation_time modified_time"
# By element: the keys that the model holds, and the others without which the editor drops it.
_KEYS = {
    "world": (
        "storyworld_title about_text characters authored_properties spools encounters",
        "IFID storyworld_author meta_description language rating css_theme font_size debug_mode display_mode"
        " creation_time modified_time unique_id_seeds",
    ),
    "character": ("id name pronoun bnumber_properties", _META),
    "property": (
        "id property_name depth default_value",
        f"property_type attribution_target affected_characters {_META}",
    ),
    "spool": ("id spool_name starts_active", f"encounters {_META}"),
    "encounter": (
        "id title text_script acceptability_script desirability_script connected_spools options",
        f"earliest_turn latest_turn graph_position_x graph_position_y {_META}",
    ),
    "option": ("id text_script visibility_script performability_script reactions", ""),
    "reaction": ("id text_script desirability_script consequence_id after_effects", ""),
}

MODELLED = {kind: frozenset(modelled.split()) for kind, (modelled, _) in _KEYS.items()}
REQUIRED = {kind: frozenset(f"{modelled} {others}".split()) for kind, (modelled, others) in _KEYS.items()}

# Keys that authors put on the wrong element, expecting them to act.
MISPLACED = {
    "world": ("endings",),
    "encounter": ("reactions", "after_effects", "effects", "consequence_id", "choices"),
    "option": ("after_effects", "effects", "consequence_id", "acceptability_script"),
    "reaction": ("acceptability_script", "visibility_script", "effects"),
}

# Keys of an encounter in the layouts that the editor wrote before it had scripts.
OLD_KEYS = frozenset({"main_text", "prerequisites", "desiderata"})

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
    """Look up an operator by its name in any dialect."""
    return _ALIASES.get(_folded(name)) if isinstance(name, str) else None


def is_comparator(name: str) -> bool:
    """Tell whether the operator's meaning lies in its `operator_subtype`."""
    return _folded(name).endswith("comparator")


def is_inequality(name: object) -> bool:
    """Tell whether the name means "not equal" in some dialect."""
    return isinstance(name, str) and _folded(name) in ("notequal", "notequals", "notequalto", "ne", "neq", "!=")
