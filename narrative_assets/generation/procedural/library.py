"""The packs that a catalogue can draw on, and what they cannot do for it."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.catalogues import Catalogue, Setting
from narrative_assets.generation.procedural.checking import faults_of
from narrative_assets.generation.procedural.templates import BUILT_IN, Beat, Pack, pack_files, read_pack, shared


class Library(NamedTuple):
    """Plots by name, subplots, and dilemmas, each with the pack that holds its props."""

    plots: dict[str, Pack]
    subplots: tuple[Pack, ...]
    dilemmas: tuple[tuple[Pack, Beat], ...]

    @classmethod
    def of(cls, packs: Iterable[Pack]) -> "Library":
        """Gather packs. A later plot or subplot takes the place of an earlier one of the same name."""
        packs = list(packs)
        return cls(
            {pack.plot: pack for pack in packs if pack.plot},
            tuple({pack.subplot: pack for pack in packs if pack.subplot}.values()),
            tuple((pack, beat) for pack in packs for beat in pack.stage("dilemma")),
        )


@cache
def built_in_packs() -> tuple[Pack, ...]:
    """Read our own packs, once."""
    return tuple(map(read_pack, pack_files(BUILT_IN)))


def sound_pack(file: Path) -> Pack:
    """Read a user's pack. Raises NarrativeError if it has a fault."""
    pack = read_pack(file)
    if faults := faults_of(pack):
        raise NarrativeError(f"the pack {file} has faults, which `narrative pack check` lists. First: {faults[0]}")
    return pack


def library(catalogue: Catalogue) -> Library:
    """Give our packs and the catalogue's. Raises NarrativeError if one has a fault, or a setting's plot is unknown."""
    files = (file for path in catalogue.packs for file in pack_files(Path(path)))
    found = _library(tuple((file, file.exists() and file.stat().st_mtime_ns) for file in files))
    for setting in catalogue.settings:
        for name in setting.plots:
            if name not in found.plots:
                raise NarrativeError(
                    f"the setting {setting.name!r} asks for the plot {name!r}; choose from {', '.join(found.plots)}"
                )
    return found


@cache
def _library(files: tuple[tuple[Path, int], ...]) -> Library:
    """The times of the files are part of the key, so that a notebook sees an edit."""
    return Library.of([*built_in_packs(), *(sound_pack(file) for file, _ in files)])


def shortfalls(catalogue: Catalogue) -> list[str]:
    """Say what the procedural writer cannot honour in a catalogue."""
    found = library(catalogue)
    packs = (*found.plots.values(), *found.subplots)
    themes = {theme for _, beat in found.dilemmas for theme in beat.themes}
    themes.update(word for pack in packs for word in (*pack.themes, *pack.keywords))
    lacking = {
        "writes English only, and has no English vocabulary for the settings": [
            each.name for each in catalogue.settings if not _has_vocabulary(each)
        ],
        "has no scenes about the themes": [each for each in catalogue.themes if each.casefold() not in themes],
        "has no scenes for the axes without a `conduct`": [each.id for each in catalogue.axes if not each.conduct],
        "has no phrases for the tones": [each for each in catalogue.tones if each not in shared().moods],
    }
    return [
        f"The procedural writer {lack} {', '.join(map(repr, names[:3]))}"
        + (f" and {len(names) - 3} more" if names[3:] else "")
        + ". Use a model writer (docs/models.md), or add what is missing (docs/plots.md)."
        for lack, names in lacking.items()
        if names
    ]


def _has_vocabulary(setting: Setting) -> bool:
    is_bare = setting == Setting(setting.name, outdoors=setting.outdoors, plots=setting.plots)
    return not is_bare and "the" in " ".join(setting.places).split()
