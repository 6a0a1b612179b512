"""Reads a parsed SweepWeave file into a World, reporting each repair and each fault. Raw dictionaries stop here."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

from msgspec.structs import replace

from narrative_assets.storyworld.diagnostics import ROOT, Findings, Location, quoted, refusal
from narrative_assets.storyworld.model import (
    Character,
    Encounter,
    Extras,
    Option,
    Property,
    Reaction,
    Spool,
    World,
)
from narrative_assets.storyworld.script_reader import ScriptReader, is_number
from narrative_assets.storyworld.scripts import BOUND, ZERO, Cell, Script, Text, cell_key, plain_text
from narrative_assets.storyworld.vocabulary import BOOLEAN, MISPLACED, MODELLED, NUMBER, OLD_KEYS, REQUIRED, TEXT, WILD

T = TypeVar("T")
Raw: TypeAlias = dict[str, Any]

_TYPE_NAMES = {str: "a string", bool: "true or false", list: "a list", dict: "an object"}
_DEEPEST_PROPERTY = 8


def read_world(document: Any) -> tuple[World, Findings]:
    """Read parsed JSON into a world. If the findings hold an error, the world is partial and must not be played."""
    _require_storyworld(document)
    reader = _Reader(scale=1.0)
    world = reader.world(document)
    if (amount := reader.scripts.large_amount) is not None:
        reader = _Reader(scale=100.0)
        reader.findings.add("hundred-scale", amount, "an amount beyond ±1, so values are read on a scale of ±100")
        world = reader.world(document)
    if reader.findings.count("repair"):
        world = with_assumed_start(world, reader.findings, "the file needs repairs")
    return world, reader.findings


def with_assumed_start(world: World, findings: Findings, reason: str) -> World:
    """Start the world at its first encounter with options, and report that as a repair."""
    for index, encounter in enumerate(world.encounters):
        if encounter.options:
            message = f"{reason}, so play starts at its first encounter with options, {quoted(encounter.id)}"
            findings.add("assumed-start", ("encounters", index), message)
            return replace(world, start=encounter.id)
    return world


def _require_storyworld(document: Any) -> None:
    if not isinstance(document, dict):
        raise refusal("not-a-storyworld", f"this is not a storyworld: the JSON is {quoted(document)}, not an object")
    listed = document.get("encounters")
    if not isinstance(listed, list):
        raise refusal("not-a-storyworld", "this is not a storyworld: it has no `encounters` list")
    encounters = [encounter for encounter in listed if isinstance(encounter, dict)]
    keys = {key for encounter in encounters for key in encounter}
    if "text_script" not in keys and keys & OLD_KEYS:
        message = f"this is the layout of an older SweepWeave, from before scripts (it has `{min(keys & OLD_KEYS)}`)"
        raise refusal("old-layout", message, ("encounters",))
    if not any(encounter.get("options") for encounter in encounters):
        raise refusal("not-a-storyworld", "this is not a storyworld: no encounter has options", ("encounters",))


class _Reader:
    def __init__(self, scale: float) -> None:
        self.findings = Findings()
        self.scripts = ScriptReader(self.findings, scale)
        self.extras: Extras = {}
        self.ids: dict[str, set[str]] = {kind: set() for kind in MODELLED}
        self.links: list[tuple[str, Location]] = []
        self.initial: dict[Cell, float] = {}
        self.listed_in: dict[str, dict[str, Location]] = {}

    def world(self, raw: Raw) -> World:
        if "sweepweave_version" not in raw:
            self.findings.add("editor-refuses", ROOT, "the editor refuses a file without `sweepweave_version`")
        self._keys("world", "", raw, ROOT)
        about = raw.get("about_text")
        world = World(
            title=self._field(raw, ROOT, self._alias(raw, ROOT, "storyworld_title", "title"), str, ""),
            about=Text("") if about is None else self.scripts.script(about, ("about_text",), TEXT),
            characters=self._elements(raw, ROOT, "characters", "character", self._character),
            properties=self._elements(raw, ROOT, "authored_properties", "property", self._property),
            spools=self._elements(raw, ROOT, "spools", "spool", self._spool),
            encounters=self._elements(raw, ROOT, "encounters", "encounter", self._encounter),
            initial=self.initial,
            start=None,
            extras=self.extras,
        )
        self._resolve_names()
        self._resolve_cells(world)
        for place in self.scripts.clamped:
            self.findings.add("clamped-constant", place, f"a constant beyond ±{BOUND} is clamped, so ranks lose order")
        version = raw.get("sweepweave_version")
        if self.findings.count("error") and isinstance(version, str) and version.startswith("0.0."):
            self.findings.add("old-layout", ("sweepweave_version",), f"an older SweepWeave, {version}, wrote this file")
        return world

    def _character(self, name: str, raw: Raw, at: Location) -> Character:
        values: Raw = self._field(raw, at, "bnumber_properties", dict, {})
        self.initial.update(self._values((name,), values, (at, "bnumber_properties")))
        shown = self._field(raw, at, self._alias(raw, at, "name", "character_name"), str, name)
        return Character(name, shown, self._field(raw, at, "pronoun", str, "they"))

    def _values(self, cell: Cell, value: Any, at: Location) -> Iterator[tuple[Cell, float]]:
        if not cell[-1] and len(cell) > 1:
            self.findings.add("missing-id", at, "a property's value is under an empty key")
        elif type(value) is dict:
            for key, inner in value.items():
                yield from self._values((*cell, key), inner, (at, key))
        elif is_number(value):
            yield cell, value / self.scripts.scale + 0.0
        else:
            self.findings.add("wrong-type", at, f"a property's value is a number or a map, not {quoted(value)}")

    def _property(self, name: str, raw: Raw, at: Location) -> Property:
        depth, default = raw.get("depth") or 0, raw.get("default_value") or 0
        if not (is_number(depth) and depth in range(_DEEPEST_PROPERTY + 1)):
            self.findings.add("wrong-type", (at, "depth"), f"`depth` is 0 to {_DEEPEST_PROPERTY}, not {quoted(depth)}")
            depth = 0
        if not is_number(default):
            self.findings.add("wrong-type", (at, "default_value"), f"a default is a number, not {quoted(default)}")
            default = 0
        return Property(
            name, self._field(raw, at, "property_name", str, name), int(depth), default / self.scripts.scale
        )

    def _spool(self, name: str, raw: Raw, at: Location) -> Spool:
        if raw.get("starts_active") is None:
            self.findings.add("spool-default", at, "a spool without `starts_active` starts active")
        for member, place in self._names(raw, at, "encounters"):
            self.listed_in.setdefault(member, {})[name] = place
        active = self._field(raw, at, "starts_active", bool, True)
        return Spool(name, self._field(raw, at, "spool_name", str, name), active)

    def _encounter(self, name: str, raw: Raw, at: Location) -> Encounter:
        spools: dict[str, None] = {}
        for spool, place in self._names(raw, at, "connected_spools"):
            if spool in self.ids["spool"]:
                spools[spool] = None
            else:
                self.findings.add("unknown-member", place, f"there is no spool {quoted(spool)}")
        for spool, place in self.listed_in.get(name, {}).items():
            if spool not in spools:
                self.findings.add("spool-membership", place, "only the spool lists this encounter")
                spools[spool] = None
        return Encounter(
            name,
            self._field(raw, at, "title", str, ""),
            self._text(raw, at),
            self._script(raw, at, "acceptability_script", True),
            self._script(raw, at, "desirability_script", ZERO),
            tuple(spools),
            self._elements(raw, at, "options", "option", self._option),
        )

    def _option(self, name: str, raw: Raw, at: Location) -> Option:
        if not raw.get("reactions"):
            self.findings.add("no-reactions", (at, "reactions"), "an option without reactions")
        return Option(
            name,
            self._text(raw, at),
            self._script(raw, at, "visibility_script", True),
            self._script(raw, at, "performability_script", True),
            self._elements(raw, at, "reactions", "reaction", self._reaction),
        )

    def _reaction(self, name: str, raw: Raw, at: Location) -> Reaction:
        consequence = self._field(raw, at, "consequence_id", str, "")
        if raw.get("consequence_id") in (None, ""):
            self.findings.add("missing-consequence", at, 'a reaction without a consequence, read as "wild"')
        elif consequence and consequence != WILD:
            self.links.append((consequence, (at, "consequence_id")))
        if raw.get("after_effects") is None:
            self.findings.add("missing-script", at, "no `after_effects`, read as none")
        listed: list[Any] = self._field(raw, at, "after_effects", list, [])
        effects = [self.scripts.effect(effect, (at, "after_effects", n)) for n, effect in enumerate(listed)]
        return Reaction(
            name,
            self._text(raw, at),
            self._script(raw, at, "desirability_script", ZERO),
            None if consequence in ("", WILD) else consequence,
            tuple([effect for effect in effects if effect is not None]),
        )

    def _elements(
        self, parent: Raw, at: Location, key: str, kind: str, read: Callable[[str, Raw, Location], T]
    ) -> tuple[T, ...]:
        elements = []
        listed: list[Any] = self._field(parent, at, key, list, [])
        for index, raw in enumerate(listed):
            place = (at, key, index)
            if type(raw) is not dict:
                self.findings.add("wrong-type", place, f"each of `{key}` is an object, not {quoted(raw)}")
                continue
            name = raw.get("id")
            if type(name) is not str or not name:
                self.findings.add("missing-id", (place, "id"), f"the {kind}'s id is {quoted(name)}, not a name")
                name = ""
            elif name in self.ids[kind]:
                self.findings.add("duplicate-id", (place, "id"), f"another {kind} has the id {quoted(name)}")
            self.ids[kind].add(name)
            self._keys(kind, name, raw, place)
            elements.append(read(name, raw, place))
        return tuple(elements)

    def _keys(self, kind: str, name: str, raw: Raw, at: Location) -> None:
        modelled = MODELLED[kind]
        if not raw.keys() >= REQUIRED[kind]:
            missing = ", ".join(sorted(REQUIRED[kind] - raw.keys()))
            fate = "misreads this file" if kind == "world" else f"drops this {kind}"
            self.findings.add("editor-drops", at, f"the editor fails on or {fate}, which lacks {missing}")
        if not raw.keys() <= modelled:
            extras = self.extras[kind, name] = {key: value for key, value in raw.items() if key not in modelled}
            for key in MISPLACED.get(kind, ()):
                if extras.get(key):
                    self.findings.add("ignored-key", (at, key), f"`{key}` does nothing on the {kind}")

    def _field(self, raw: Raw, at: Location, key: str, expected: type, default: T) -> T:
        value = raw.get(key)
        if type(value) is expected:
            return value  # type: ignore[return-value]
        if value is not None:
            self.findings.add("wrong-type", (at, key), f"`{key}` is {_TYPE_NAMES[expected]}, not {quoted(value)}")
        return default

    def _names(self, raw: Raw, at: Location, key: str) -> Iterator[tuple[str, Location]]:
        listed: list[Any] = self._field(raw, at, key, list, [])
        for index, name in enumerate(listed):
            if type(name) is str:
                yield name, (at, key, index)
            else:
                self.findings.add("wrong-type", (at, key, index), f"`{key}` holds ids, not {quoted(name)}")

    def _alias(self, raw: Raw, at: Location, key: str, *aliases: str) -> str:
        if raw.get(key) is None:
            for alias in aliases:
                if raw.get(alias) is not None:
                    self.findings.add("field-alias", (at, alias), f"`{alias}`, read as `{key}`")
                    return alias
        return key

    def _text(self, raw: Raw, at: Location) -> Script:
        key = self._alias(raw, at, "text_script", "prompt_script", "text")
        if raw.get(key) is None:
            self.findings.add("missing-text", at, "an element without text")
            return Text("")
        text = self.scripts.script(raw[key], (at, key), TEXT)
        if key == "text_script" and raw.get("prompt_script") and not plain_text(text).strip():
            # Not a repair, which would move the start of a file that the editor opens intact.
            self.findings.add("missing-text", (at, key), "`text_script` is empty, so `prompt_script` is read instead")
            return self.scripts.script(raw["prompt_script"], (at, "prompt_script"), TEXT)
        return text

    def _script(self, raw: Raw, at: Location, key: str, default: Script) -> Script:
        value = raw.get(key)
        if value is None:
            self.findings.add("missing-script", at, f"no `{key}`, read as {'true' if default is True else 0}")
            return default
        return self.scripts.script(value, (at, key), BOOLEAN if default is True else NUMBER)

    def _resolve_names(self) -> None:
        for name, at in self.links:
            if name not in self.ids["encounter"]:
                self.findings.add("broken-link", at, f"there is no encounter {quoted(name)}")
        for kind, name, at in self.scripts.references:
            if name not in self.ids[kind]:
                self.findings.add("unknown-reference", at, f"there is no {kind} {quoted(name)}")
        for name, places in self.listed_in.items():
            if name not in self.ids["encounter"]:
                for at in places.values():
                    self.findings.add("unknown-member", at, f"there is no encounter {quoted(name)}")

    def _resolve_cells(self, world: World) -> None:
        declared = {each.id: each for each in world.properties}
        for cell, at in self.scripts.cells.items():
            character, name, *about = cell
            known = declared.get(name)
            if character not in self.ids["character"]:
                fault = f"the character {quoted(character)} is not declared"
            elif known is None:
                fault = f"the property {quoted(name)} is not declared"
            elif known.depth != len(about):
                fault = f"{quoted(name)} has depth {known.depth}, but this keyring has depth {len(about)}"
            elif cell not in self.initial:
                fault = f"{quoted(cell_key(cell))} has no starting value"
            else:
                continue
            self.findings.add(
                "undeclared-value", at, f"{fault}, so it is a value of its own that starts at the default"
            )
            self.initial.setdefault(cell, known.default if known else 0.0)
