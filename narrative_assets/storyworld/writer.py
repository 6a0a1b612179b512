"""Writes a World in the editor's format. A world read from a dialect goes through `conversion` first."""

import uuid
from typing import Any, TypeAlias

import msgspec

from narrative_assets.storyworld.model import (
    Effect,
    Encounter,
    Option,
    Reaction,
    SetProperty,
    World,
    world_id,
)
from narrative_assets.storyworld.scripts import Event, Number, Pointer, Script, SpoolStatus, Text
from narrative_assets.storyworld.vocabulary import EDITOR_OPERATORS, EDITOR_SUBTYPES, EDITOR_VERSION, WILD

Json: TypeAlias = dict[str, Any]

# Times are fixed so that the same world is always the same bytes.
_TIMES = {"creation_time": 0.0, "modified_time": 0.0}
FILE_DEFAULTS = {
    "storyworld_author": "",
    "meta_description": "",
    "language": "en",
    "rating": "general",
    "css_theme": "lilac",
    "font_size": "16",
    "debug_mode": False,
    "display_mode": 1,
    **_TIMES,
}
_OPERATORS: dict[Any, Json] = {
    **{op: {"operator_type": name} for name, op in EDITOR_OPERATORS.items()},
    **{op: {"operator_type": name, "operator_subtype": sub} for (name, sub), op in EDITOR_SUBTYPES.items()},
}
_GRAPH_COLUMNS, _GRAPH_STEP = 6, 300


def editor_json(world: World, *, indent: bool = False) -> bytes:
    """Serialize a world as the editor's JSON."""
    data = msgspec.json.encode(editor_document(world))
    return msgspec.json.format(data, indent=2) if indent else data


def editor_document(world: World) -> Json:
    """Build the editor's document for a world. One with a named start must be converted first."""
    if world.start is not None:
        raise ValueError("The editor's format has no start: convert this world first.")

    def element(kind: str, index: int, name: str, defaults: Json, modelled: Json) -> Json:
        kept = world.extras.get((kind, name), {})
        return {"id": name, **modelled, **defaults, "creation_index": index, **_TIMES, **kept}

    values = _values(world)
    counts = {
        "character": len(world.characters),
        "encounter": len(world.encounters),
        "option": sum(1 for _ in world.options()),
        "reaction": sum(1 for _ in world.reactions()),
        "spool": len(world.spools),
        "authored_property": len(world.properties),
    }
    everyone = {"property_type": "bounded number", "attribution_target": "all cast members"}
    return {
        "IFID": str(uuid.uuid5(uuid.NAMESPACE_OID, world_id(world))).upper(),
        "storyworld_title": world.title,
        "sweepweave_version": EDITOR_VERSION,
        "about_text": _script(world.about),
        **FILE_DEFAULTS,
        "unique_id_seeds": counts,
        **world.extras.get(("world", ""), {}),
        "characters": [
            element(
                "character", n, c.id, {}, {"name": c.name, "pronoun": c.pronoun, "bnumber_properties": values[c.id]}
            )
            for n, c in enumerate(world.characters)
        ],
        "authored_properties": [
            element(
                "property",
                n,
                p.id,
                {**everyone, "affected_characters": []},
                {"property_name": p.name, "depth": p.depth, "default_value": p.default},
            )
            for n, p in enumerate(world.properties)
        ],
        "spools": [
            element("spool", n, s.id, {}, {"spool_name": s.name, "starts_active": s.starts_active})
            | {"encounters": _members(world, s.id)}
            for n, s in enumerate(world.spools)
        ],
        "encounters": [
            element("encounter", n, e.id, placement(n), _encounter(world, e)) for n, e in enumerate(world.encounters)
        ],
    }


def _values(world: World) -> dict[str, Json]:
    values: dict[str, Json] = {character.id: {} for character in world.characters}
    for (character, *keyring), value in world.initial.items():
        level = values[character]
        for key in keyring[:-1]:
            level = level.setdefault(key, {})
        level[keyring[-1]] = value
    return values


def _members(world: World, spool: str) -> list[str]:
    """In the order in which the spool listed them, then in file order."""
    members = dict.fromkeys(encounter.id for encounter in world.encounters if spool in encounter.spools)
    listed = world.extras.get(("spool", spool), {}).get("encounters") or []
    return list(dict.fromkeys([*(name for name in listed if name in members), *members]))


def placement(index: int) -> Json:
    """Give the default turns, and a place in the editor's graph, to the encounter at this index."""
    row, column = divmod(index, _GRAPH_COLUMNS)
    position = {"graph_position_x": column * _GRAPH_STEP, "graph_position_y": row * _GRAPH_STEP}
    return {"earliest_turn": 0, "latest_turn": 1000, **position}


def _encounter(world: World, encounter: Encounter) -> Json:
    return {
        "title": encounter.title,
        "text_script": _script(encounter.text),
        "acceptability_script": _script(encounter.acceptability),
        "desirability_script": _script(encounter.desirability),
        "connected_spools": list(encounter.spools),
        "options": [_option(world, option) for option in encounter.options],
    }


def _option(world: World, option: Option) -> Json:
    return {
        "id": option.id,
        "text_script": _script(option.text),
        "visibility_script": _script(option.visibility),
        "performability_script": _script(option.performability),
        "reactions": [_reaction(world, reaction) for reaction in option.reactions],
        **world.extras.get(("option", option.id), {}),
    }


def _reaction(world: World, reaction: Reaction) -> Json:
    return {
        "id": reaction.id,
        "text_script": _script(reaction.text),
        "desirability_script": _script(reaction.desirability),
        "consequence_id": reaction.consequence or WILD,
        "after_effects": [_effect(effect) for effect in reaction.effects],
        **world.extras.get(("reaction", reaction.id), {}),
    }


def _effect(effect: Effect) -> Json:
    if isinstance(effect, SetProperty):
        return {"effect_type": "Bounded Number Effect", "Set": _script(effect.target), "to": _script(effect.to)}
    return {"effect_type": "Spool Effect", "Set": effect.spool, "to": _script(effect.to)}


def _script(script: Script) -> Json | bool:
    if isinstance(script, bool):
        return script
    if isinstance(script, Pointer):
        keys = {"character": script.cell[0], "coefficient": script.coefficient, "keyring": list(script.cell[1:])}
        return {"script_element_type": "Pointer", "pointer_type": "Bounded Number Pointer", **keys}
    if isinstance(script, Number):
        if not script.bounded:
            raise ValueError(f"The editor would clamp {script.written}: convert this world first.")
        return {"script_element_type": "Pointer", "pointer_type": "Bounded Number Constant", "value": script.written}
    if isinstance(script, Text):
        return {"script_element_type": "Pointer", "pointer_type": "String Constant", "value": script.value}
    if isinstance(script, Event):
        # SweepWeave 0.1.5 needs `spool`, although it is always null.
        named = {"spool": None, "encounter": script.encounter, "option": script.option, "reaction": script.reaction}
        return {"script_element_type": "Pointer", "pointer_type": "Event Pointer", "negated": script.negated, **named}
    if isinstance(script, SpoolStatus):
        status = {"spool": script.spool, "negated": script.negated}
        return {"script_element_type": "Pointer", "pointer_type": "Spool Status Pointer", **status}
    if script.op not in _OPERATORS:
        raise ValueError(f"The editor has no {script.op.value}: convert this world first.")
    operands = [_script(operand) for operand in script.operands]
    return {"script_element_type": "Operator", **_OPERATORS[script.op], "operands": operands}
