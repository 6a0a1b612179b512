"""Reads the storyworld inside a web page that the editor exported.

The page's data lacks what only the editor needs, and names characters, options and reactions by their position.
Whatever is not in the expected shape is passed on as it stands, for the reader to report.
"""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import count, pairwise
from typing import Any, TypeAlias

from narrative_assets.storyworld.diagnostics import refusal
from narrative_assets.storyworld.vocabulary import BOOLEAN_COMPARATOR, EDITOR_VERSION
from narrative_assets.storyworld.writer import FILE_DEFAULTS, placement

Raw: TypeAlias = dict[str, Any]

PAGE_DATA = re.compile(r'\bvar\s+storyworld_data\s*=\s*(?=\{\s*")')
PAGE_WITHOUT_DATA = re.compile(r'<script\b[^<>]{0,200}\bsrc="storyworld_data\.js"')


def from_page(data: Raw) -> Raw:
    """Turn a page's data into a document in the editor's format. One that is so already is returned as it is."""
    cast, encounters = _objects(data, "characters"), _objects(data, "encounters")
    if "sweepweave_version" in data or any("id" in character for character in cast):
        return data
    _name_cast(cast)
    for encounter in encounters:
        for n, option in enumerate(_objects(encounter, "options")):
            option.setdefault("id", f"{encounter.get('id')}_o{n}")
            for m, reaction in enumerate(_objects(option, "reactions")):
                reaction.setdefault("id", f"{option['id']}_r{m}")
    by_id = {str(encounter.get("id")): encounter for encounter in encounters}
    for node in list(_nodes([encounters, data.get("about_text")])):
        _restore(node, cast, by_id)
    if len(by_id) == len(encounters) and encounters == data.get("encounters"):
        encounters = data["encounters"] = _in_spool_order(by_id, _objects(data, "spools"))
    data["authored_properties"] = _properties(cast)
    for key in ("characters", "authored_properties", "spools", "encounters"):
        for n, element in enumerate(_objects(data, key)):
            element.update(creation_index=n, creation_time=0.0, modified_time=0.0)
    for n, encounter in enumerate(encounters):
        encounter.update(placement(n) | encounter)
    options = [option for encounter in encounters for option in _objects(encounter, "options")]
    seeds = {
        "character": len(cast),
        "encounter": len(encounters),
        "option": len(options),
        "reaction": sum(len(_objects(option, "reactions")) for option in options),
        "spool": len(_objects(data, "spools")),
        "authored_property": len(data["authored_properties"]),
    }
    return {"sweepweave_version": EDITOR_VERSION, "unique_id_seeds": seeds, **FILE_DEFAULTS, **data}


def _objects(parent: Raw, key: str) -> list[Raw]:
    listed = parent.get(key)
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _nodes(value: Any) -> Iterator[Raw]:
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _nodes(inner)


def _values(character: Raw) -> Raw:
    values = character.get("bnumber_properties")
    return values if isinstance(values, dict) else {}


def _name_cast(cast: list[Raw]) -> None:
    """The ids survive only as the keys of beliefs. Play never depends on which character gets which."""
    keys = list(dict.fromkeys(key for c in cast for held in _nodes(list(_values(c).values())) for key in held))

    def words(name: object) -> set[str]:
        return set(re.findall(r"[^\W_]+", str(name).casefold()))

    for character in cast:
        fitting = [key for key in keys if words(key) & words(character.get("name"))]
        if len(fitting) == 1 and sum(bool(words(fitting[0]) & words(other.get("name"))) for other in cast) == 1:
            character["id"] = fitting[0]
    nameless = [character for character in cast if "id" not in character]
    spare = [key for key in keys if all(key != character.get("id") for character in cast)]
    if len(nameless) == len(spare) == 1:
        nameless.pop()["id"] = spare[0]
    for character in nameless:
        name = str(character.get("name") or "character")
        names = (name if n == 1 else f"{name}_{n}" for n in count(1))
        character["id"] = next(each for each in names if each not in keys)
        keys.append(character["id"])


def _restore(node: Raw, cast: list[Raw], encounters: dict[str, Raw]) -> None:
    def at(elements: list[Raw], key: str) -> Raw:
        """Replace the position under the key with that element's id."""
        position: Any = node.get(key)
        if type(position) in (int, float) and position in range(-1, len(elements)):
            element = elements[int(position)] if position >= 0 else {}
            node[key] = element.get("id")
            return element
        return {}

    kind = node.get("pointer_type")
    if kind == "Bounded Number Pointer":
        at(cast, "character")
    elif kind == "Event Pointer":
        option = at(_objects(encounters.get(str(node.get("encounter")), {}), "options"), "option")
        at(_objects(option, "reactions"), "reaction")
    elif kind == "String Constant" and isinstance(node.get("value"), str):
        node["value"] = node["value"].replace("<br>\n", "\n")
    elif "operator_type" in node:
        node.pop("input_type", None)
        if node["operator_type"] == BOOLEAN_COMPARATOR and node.get("operator_subtype") in ("AND", "OR"):
            node["operator_subtype"] = node["operator_subtype"].title()


def _in_spool_order(encounters: dict[str, Raw], spools: list[Raw]) -> list[Raw]:
    """The page breaks ties by each spool's own list, and a file by the order of its encounters."""
    places = {name: n for n, name in enumerate(encounters)}
    lists = (spool["encounters"] for spool in spools if isinstance(spool.get("encounters"), list))
    pairs = [pair for each in lists for pair in pairwise(dict.fromkeys(n for n in map(str, each) if n in places))]
    if all(places[earlier] < places[later] for earlier, later in pairs):
        return list(encounters.values())
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(encounters, ()))
    for earlier, later in pairs:
        sorter.add(later, earlier)
    try:
        return [encounters[name] for name in sorter.static_order()]
    except CycleError:
        message = "this is an exported page whose spools order the same encounters differently, which no file can do"
        raise refusal("exported-page", message, ("spools",)) from None


def _properties(cast: list[Raw]) -> list[Raw]:
    def depth(value: Any) -> int:
        return 1 + max(map(depth, value.values()), default=0) if isinstance(value, dict) else 0

    properties = []
    for name in dict.fromkeys(name for character in cast for name in _values(character)):
        holders = [character for character in cast if name in _values(character)]
        everyone = len(holders) == len(cast)
        properties.append(
            {
                "id": name,
                "property_name": name,
                "property_type": "bounded number",
                "depth": max(depth(_values(holder)[name]) for holder in holders),
                "default_value": 0,
                "attribution_target": "all cast members" if everyone else "some cast members",
                "affected_characters": [] if everyone else [holder["id"] for holder in holders],
            }
        )
    return properties
