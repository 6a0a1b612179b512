"""The grammar's content, read from the TOML files in `content`. Every string in it is a template."""

import tomllib
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, Literal

import msgspec
from msgspec import Struct

# Early scenes come before the suspect admits the deed to the player, and late ones after.
Stage = Literal["early", "late"]


class Move(Struct, frozen=True, forbid_unknown_fields=True):
    """A choice. With an `otherwise`, `then` needs the good opinion of whoever is there."""

    do: str
    then: str
    otherwise: str = ""
    # The conduct that it displays, as "+candour" or "-nerve".
    shows: tuple[str, ...] = ()
    # At the hearing: whose opinion decides, the endings that follow, and the share of plays that should get `then`.
    reads: Literal["present", "suspect", "others"] = "present"
    to: str = ""
    otherwise_to: str = ""
    odds: float = 0.5


class Beat(Struct, frozen=True, forbid_unknown_fields=True):
    """A scene before it is cast. `part` is who it needs: a part in the cast, `anyone` or `nobody`."""

    id: str
    title: str
    purpose: str
    text: str
    stage: Stage = "early"
    part: str = "nobody"
    moves: tuple[Move, ...] = ()
    # For a secret: what follows once it is told.
    sequel: str = ""


class Premise(Struct, frozen=True, forbid_unknown_fields=True):
    """What the suspect did, the reasons there may have been, and the scenes that only this plot can use."""

    title: str
    about: str
    problem: str
    turn: str
    words: dict[str, str]
    secrets: tuple[Beat, ...]
    beats: tuple[Beat, ...]


class Library(Struct, frozen=True, forbid_unknown_fields=True):
    """The content that stories are made from: premises, beats, names and phrases."""

    premises: tuple[Premise, ...]
    beats: tuple[Beat, ...]
    opening: Beat
    turn: Beat
    hubs: tuple[Beat, ...]
    hearing: Beat
    surety: Move
    summons: Move
    revelation: Beat
    endings: tuple[Beat, ...]
    names: dict[str, tuple[str, ...]]
    wants: dict[str, tuple[str, ...]]
    lines: dict[str, tuple[str, ...]]
    moods: dict[str, tuple[str, ...]]


@cache
def library() -> Library:
    """Load the packaged content, once."""
    root = files("narrative_assets.generation.procedural") / "content"
    frame, phrases = _read(root)
    beats = [beat for file in _read(root / "beats") for beat in file["beats"]]
    return msgspec.convert({**frame, **phrases, "premises": _read(root / "premises"), "beats": beats}, Library)


def _read(folder: Traversable) -> list[dict[str, Any]]:
    """In order of name, because the order decides what a seed draws."""
    found = sorted((file for file in folder.iterdir() if file.name.endswith(".toml")), key=lambda file: file.name)
    return [tomllib.loads(file.read_text("utf-8")) for file in found]
