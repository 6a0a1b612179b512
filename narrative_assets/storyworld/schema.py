"""The published JSON Schema of the editor's format. A file that meets it opens whole, if its ids resolve."""

from functools import cache
from typing import Any, TypeAlias

from jsonschema import Draft202012Validator

from narrative_assets.storyworld.scripts import CONNECTIVES, Op
from narrative_assets.storyworld.vocabulary import (
    BOOLEAN,
    EDITOR_OPERATORS,
    EDITOR_SUBTYPES,
    NUMBER,
    SIGNATURES,
    TEXT,
    Kind,
)

Json: TypeAlias = dict[str, Any]

_STRING, _NUMBER, _BOOLEAN, _INTEGER = ({"type": name} for name in ("string", "number", "boolean", "integer"))
_ID = {"type": "string", "minLength": 1}
_SCRIPTS: dict[Kind, str] = {NUMBER: "number_script", BOOLEAN: "boolean_script", TEXT: "text_script"}
_SEEDS = ("character", "encounter", "option", "reaction", "spool", "authored_property")
_TIMES = {"creation_time": _NUMBER, "modified_time": _NUMBER}
_META = {"id": _ID, "creation_index": _INTEGER, **_TIMES}


def _ref(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def _list(items: Json, least: int = 0) -> Json:
    return {"type": "array", "items": items} | ({"minItems": least} if least else {})


def _object(properties: Json, optional: tuple[str, ...] = ()) -> Json:
    return {"type": "object", "required": [key for key in properties if key not in optional], "properties": properties}


_KEYS: dict[str, Json] = {
    "world": {
        "sweepweave_version": {"type": "string", "pattern": r"^0\.1\.[0-9]+$"},
        **dict.fromkeys(("IFID", "storyworld_title", "storyworld_author", "meta_description"), _STRING),
        **dict.fromkeys(("language", "rating", "font_size"), _STRING),
        "about_text": _ref("text_script"),
        "css_theme": {"enum": ["lilac", "nightshade"]},
        "debug_mode": _BOOLEAN,
        "display_mode": {"enum": [0, 1]},
        **_TIMES,
        "unique_id_seeds": _object(dict.fromkeys(_SEEDS, _INTEGER)),
        "characters": _list(_ref("character")),
        "authored_properties": _list(_ref("property")),
        "spools": _list(_ref("spool")),
        "encounters": _list(_ref("encounter"), 1),
    },
    "character": {
        **_META,
        "name": _STRING,
        "pronoun": _STRING,
        "bnumber_properties": {"type": "object", "additionalProperties": _ref("value")},
    },
    "property": {
        **_META,
        "property_name": _STRING,
        "property_type": {"const": "bounded number"},
        "depth": {"type": "integer", "minimum": 0},
        "default_value": _NUMBER,
        "attribution_target": {"enum": ["all cast members", "some cast members", "storyworld"]},
        "affected_characters": _list(_ID),
    },
    "spool": {**_META, "spool_name": _STRING, "starts_active": _BOOLEAN, "encounters": _list(_ID)},
    "encounter": {
        **_META,
        "title": _STRING,
        "text_script": _ref("text_script"),
        "acceptability_script": _ref("boolean_script"),
        "desirability_script": _ref("number_script"),
        **dict.fromkeys(("earliest_turn", "latest_turn", "graph_position_x", "graph_position_y"), _NUMBER),
        "connected_spools": _list(_ID),
        "options": _list(_ref("option")),
    },
    "option": {
        "id": _ID,
        "text_script": _ref("text_script"),
        "visibility_script": _ref("boolean_script"),
        "performability_script": _ref("boolean_script"),
        "reactions": _list(_ref("reaction"), 1),
    },
    "reaction": {
        "id": _ID,
        "text_script": _ref("text_script"),
        "desirability_script": _ref("number_script"),
        "consequence_id": _ID,
        "after_effects": _list(_ref("effect")),
    },
}


@cache
def storyworld_schema() -> Json:
    """Return the JSON Schema of the editor's format. Callers must not change it."""
    elements = {kind: _object(keys) for kind, keys in _KEYS.items()}
    property_pointer = _pointer("Bounded Number Pointer", character=_ID, keyring=_list(_ID, 1), coefficient=_NUMBER)
    maybe_id = {"type": ["string", "null"]}
    event = _pointer("Event Pointer", encounter=_ID, option=maybe_id, reaction=maybe_id)
    event["properties"]["negated"] = _BOOLEAN
    leaves = {
        NUMBER: [_pointer("Bounded Number Constant", value=_NUMBER), property_pointer],
        BOOLEAN: [_BOOLEAN, event, _pointer("Spool Status Pointer", spool=_ID, negated=_BOOLEAN)],
        TEXT: [_pointer("String Constant", value=_STRING)],
    }
    effects = [
        _object(
            {"effect_type": {"const": "Bounded Number Effect"}, "Set": property_pointer, "to": _ref("number_script")}
        ),
        _object({"effect_type": {"const": "Spool Effect"}, "Set": _ID, "to": _ref("boolean_script")}),
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "SweepWeave storyworld",
        **elements.pop("world"),
        "$defs": {
            **elements,
            "value": {"type": ["number", "object"], "additionalProperties": _ref("value")},
            "effect": {"anyOf": effects},
            "script": {"anyOf": [_ref(name) for name in _SCRIPTS.values()]},
            **{name: {"anyOf": [*leaves[kind], *_operators(kind)]} for kind, name in _SCRIPTS.items()},
        },
    }


def fits_key(kind: str, key: str, value: object) -> bool:
    """Tell whether the editor can read the value under a key outside the model. It ignores unknown keys."""
    return key not in _KEYS[kind] or _validator(kind, key).is_valid(value)


@cache
def _validator(kind: str, key: str) -> Any:
    return Draft202012Validator(_KEYS[kind][key])


def _pointer(name: str, **keys: Json) -> Json:
    return _object({"script_element_type": {"const": "Pointer"}, "pointer_type": {"const": name}, **keys})


def _operators(kind: Kind) -> list[Json]:
    names: list[tuple[Op, Json]] = [(op, {"operator_type": {"const": name}}) for name, op in EDITOR_OPERATORS.items()]
    names += [
        (op, {"operator_type": {"const": name}, "operator_subtype": {"const": sub}})
        for (name, sub), op in EDITOR_SUBTYPES.items()
    ]
    schemas = []
    for op, keys in names:
        gives, takes, least, most = SIGNATURES[op]
        if gives in (kind, None):
            operands = _list(_ref(_SCRIPTS[takes] if takes else "script"), 2 if op in CONNECTIVES else least)
            operands |= {"maxItems": most} if most == least else {}
            schema = _object({"script_element_type": {"const": "Operator"}, **keys})
            # Looking at operands only under the right name keeps validation linear in the script's depth.
            schemas.append({"if": schema, "then": _object({"operands": operands}), "else": False})
    return schemas
