"""The lists that configs draw on: ours, or a user's in place of any of them."""

import re
import tomllib
from collections import Counter
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.drafts.schema import NAME
from narrative_assets.storyworld.text_files import read_toml

STRUCTURES = ("branch-and-merge", "hub", "storylets", "parallel-threads")
# A prompt's template has variables of these names already.
_TAKEN = [
    "config",
    "config_id",
    "setting",
    "themes",
    "axes",
    "characters",
    "encounters",
    "spools",
    "endings",
    "structure",
    "tone",
    "fields",
    "format",
    "language",
]

Conduct = Literal["candour", "kindness", "nerve", "duty", "trust", "patience"]
Phrase = Annotated[str, Meta(pattern=r"\S")]


class Setting(Struct, frozen=True, forbid_unknown_fields=True):
    """A place for stories. Only `name` reaches a config; the rest is the procedural writer's vocabulary."""

    name: Phrase
    home: Phrase = "the community"
    council: Phrase = "the council"
    places: Annotated[tuple[Phrase, ...], Meta(min_length=4)] = (
        "in the storeroom",
        "in the workshop",
        "in the back room",
        "in the kitchen",
    )
    roles: Annotated[tuple[Phrase, ...], Meta(min_length=1)] = ("steward", "storekeeper", "mechanic", "cook", "medic")
    stock: Phrase = "fuel"
    works: Phrase = "water pump"
    treasure: Phrase = "founder's medal"
    event: Phrase = "the yearly inspection"
    far: Phrase = "the next settlement"
    outdoors: bool = False
    plots: tuple[str, ...] = ()


class Axis(Struct, frozen=True, forbid_unknown_fields=True):
    """A trait with two poles, low then high. `conduct` is the kind of action that moves a character toward the high."""

    id: str
    conduct: Conduct | None = None


class Catalogue(Struct, frozen=True):
    """The lists from which configs are drawn."""

    settings: tuple[Setting, ...]
    themes: tuple[str, ...]
    axes: tuple[Axis, ...]
    structures: tuple[str, ...]
    tones: tuple[str, ...]
    packs: tuple[str, ...] = ()
    fields: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def names(self) -> dict[str, tuple[str, ...]]:
        """Return each list as configs spell it."""
        return {
            "settings": tuple(setting.name for setting in self.settings),
            "themes": self.themes,
            "axes": tuple(axis.id for axis in self.axes),
            "structures": self.structures,
            "tones": self.tones,
        }


class _File(Struct, frozen=True, forbid_unknown_fields=True):
    settings: tuple[Phrase | Setting, ...] | None = None
    themes: tuple[Phrase, ...] | None = None
    axes: tuple[str | Axis, ...] | None = None
    structures: tuple[str, ...] | None = None
    tones: tuple[Phrase, ...] | None = None
    packs: tuple[Phrase, ...] = ()
    fields: dict[str, Phrase | tuple[Phrase | int | float, ...]] = {}


@cache
def default_catalogue() -> Catalogue:
    """Load the built-in catalogue."""
    folder = files("narrative_assets.generation") / "catalogue"
    lists = [tomllib.loads((folder / name).read_text("utf-8")) for name in ("settings.toml", "words.toml")]
    return msgspec.convert({**lists[0], **lists[1], "structures": STRUCTURES}, Catalogue)


def load_catalogue(path: Path) -> Catalogue:
    """Load a user's catalogue. A list that the file does not give is the built-in one."""
    if unknown := read_toml(path, dict, "catalogue").keys() - set(_File.__struct_fields__):
        raise NarrativeError(
            f"the catalogue {path} has the unknown field `{min(unknown)}`; its lists are "
            f"{', '.join(_File.__struct_fields__[:-1])}, and one of your own goes under [fields]"
        )
    given = read_toml(path, _File, "catalogue")
    packs = tuple(str((path.parent / Path(each).expanduser()).resolve()) for each in given.packs)
    catalogue = msgspec.structs.replace(_merge(given, default_catalogue()), packs=packs)
    fault = "gives none of " + ", ".join(_File.__struct_fields__) if given == _File() else _fault(catalogue)
    if fault:
        raise NarrativeError(f"the catalogue {path} {fault}")
    return catalogue


def _merge(given: _File, ours: Catalogue) -> Catalogue:
    # A bare name that we know keeps our vocabulary, so that a user can narrow a list without copying its details.
    settings = {setting.name: setting for setting in ours.settings}
    axes = {axis.id: axis for axis in ours.axes}

    def setting(entry: str | Setting) -> Setting:
        if isinstance(entry, str):
            return settings.get(_tidy(entry), Setting(_tidy(entry)))
        is_bare = entry.plots and entry == Setting(entry.name, plots=entry.plots)
        return msgspec.structs.replace(settings.get(entry.name, entry), plots=entry.plots) if is_bare else entry

    def axis(entry: str | Axis) -> Axis:
        return axes.get(entry, Axis(entry)) if isinstance(entry, str) else entry

    return Catalogue(
        settings=ours.settings if given.settings is None else tuple(map(setting, given.settings)),
        themes=ours.themes if given.themes is None else tuple(map(_tidy, given.themes)),
        axes=ours.axes if given.axes is None else tuple(map(axis, given.axes)),
        structures=ours.structures if given.structures is None else given.structures,
        tones=ours.tones if given.tones is None else tuple(map(_tidy, given.tones)),
        fields=tuple(
            (name, tuple(str(each).strip() for each in ((values,) if isinstance(values, str) else values)))
            for name, values in sorted(given.fields.items())
        ),
    )


def _tidy(text: str) -> str:
    return " ".join(text.split())


def _fault(catalogue: Catalogue) -> str:
    for key, names in catalogue.names().items():
        least = 2 if key == "themes" else 1
        if len(names) < least:
            return f"needs at least {least} in `{key}`, and has {len(names)}"
        name, count = Counter(_tidy(name).casefold() for name in names).most_common(1)[0]
        if count > 1:
            return f"has {name!r} {count} times in `{key}`; keep one"
    for name, values in catalogue.fields:
        if not name.isidentifier() or name in _TAKEN:
            return f"has the field {name!r}; use letters, digits and underscores, and none of {', '.join(_TAKEN)}"
        if not values:
            return f"gives the field {name!r} no value"
    for setting in catalogue.settings:
        if len(set(setting.places)) < len(setting.places):
            return f"gives {setting.name!r} a place twice; keep one"
    for axis in catalogue.axes:
        poles = axis.id.split("_")
        if len(poles) != 2 or not all(re.fullmatch(NAME, pole) and not pole[0].islower() for pole in poles):
            return f"has the axis {axis.id!r}; write two capitalized poles, low then high, as in 'Wary_Trusting'"
    for structure in catalogue.structures:
        if structure not in STRUCTURES:
            return f"has the structure {structure!r}; choose from {', '.join(STRUCTURES)}"
    return ""
