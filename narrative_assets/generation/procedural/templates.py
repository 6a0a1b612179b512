"""Packs: plots, subplots and dilemmas as they are written in TOML. docs/plots.md describes the format."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.catalogues import Conduct, Phrase
from narrative_assets.storyworld.text_files import read_toml

BUILT_IN = Path(__file__).with_name("packs")
PLAYER = "you"
CONDUCTS: tuple[str, ...] = get_args(Conduct)

Stage = Literal["opening", "early", "turn", "late", "climax", "setup", "payoff", "dilemma"]
Phrases = Annotated[tuple[Phrase, ...], Meta(min_length=1)]

_HINT = re.compile(rf"(.*?)\s*\(({'|'.join(CONDUCTS)})\)")
_OPINION = re.compile(r"(\w+) thinks? (?:(\w+) thinks? )?(well|ill) of (\w+)")
_GROWTH = re.compile(r"(\w+) (grows?|hardens?|ha(?:s|ve) grown|ha(?:s|ve) hardened)")
_INSIGHT = re.compile(r"(\w+) sees? through (\w+)")
_FACT = re.compile(r"(not )?(\w+)")


class _Entry(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Deed(_Entry, frozen=True):
    """A choice in a pack's scene."""

    do: Phrase
    then: Phrase
    shows: tuple[str, ...] = ()
    seems: tuple[str, ...] | None = None
    adds: tuple[str, ...] = ()
    effects: tuple[str, ...] = ()
    condition: str = field(default="", name="if")
    otherwise: str = ""
    otherwise_adds: tuple[str, ...] = ()
    needs: str | tuple[str, ...] = ()
    helps: bool = False
    echo: str = ""

    @property
    def requirements(self) -> tuple[str, ...]:
        """The conditions without which it is not offered."""
        return tuple(filter(None, (self.needs,) if isinstance(self.needs, str) else self.needs))

    @property
    def facts(self) -> tuple[str, ...]:
        """The facts that it can add, whichever way it goes."""
        return (*self.adds, *self.otherwise_adds)


class Beat(_Entry, frozen=True):
    """A pack's scene, before it has people and a place."""

    id: str
    title: Phrase
    text: Phrase
    choices: tuple[Deed, ...]
    stage: Stage = "dilemma"
    needs: tuple[str, ...] = ()
    present: tuple[str, ...] = field(default=(), name="with")
    errand: str = ""
    themes: tuple[str, ...] = ()


class Ending(_Entry, frozen=True):
    """One way for a plot to end."""

    id: str
    won: bool
    title: Phrase
    text: Phrase
    condition: str = field(default="", name="if")


class Role(_Entry, frozen=True):
    """A part in a plot."""

    wants: str = ""
    away: bool = False
    job: str = ""


class Pack(_Entry, frozen=True):
    """One file: a plot, a subplot, or dilemmas."""

    scenes: tuple[Beat, ...]
    plot: str = ""
    subplot: str = ""
    title: str = ""
    about: str = ""
    themes: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    outdoors: bool = False
    helps: tuple[str, ...] = ()
    hurts: tuple[str, ...] = ()
    pauses: tuple[Phrase, ...] = ()
    places: tuple[Phrase, ...] = ()
    roles: dict[str, Role] = {}
    props: dict[str, Phrases] = {}
    premises: tuple[dict[str, Phrase], ...] = ()
    facts: dict[str, str] = {}
    endings: tuple[Ending, ...] = ()
    echoes: dict[str, Phrase] = {}

    def stage(self, name: Stage) -> list[Beat]:
        """List the scenes of one stage."""
        return [beat for beat in self.scenes if beat.stage == name]


class Clause(NamedTuple):
    """A condition or an effect. `names` is a fact, or else roles: the holder, then whom the belief is about."""

    kind: Literal["fact", "value", "insight"]
    names: tuple[str, ...]
    positive: bool = True
    conduct: str = ""


class Shared(_Entry, frozen=True):
    """The words that every plot shares."""

    spare_roles: Phrases
    plain_setting: str
    walks: Phrases
    lone_walks: Phrases
    bystanders: Phrases
    reputations: Phrases
    self_images: Phrases
    verdict_titles: Phrases
    verdicts: Phrases
    self_titles: Phrases
    self_verdicts: Phrases
    prepositions: dict[str, Phrases]
    poles: dict[str, tuple[str, str]]
    names: dict[str, Phrases]
    moods: dict[str, Phrases]


@cache
def clause(source: str) -> Clause | None:
    """Parse a condition or an effect. Returns None if it is neither."""
    text, conduct = " ".join(source.split()), ""
    if hinted := _HINT.fullmatch(text):
        text, conduct = hinted[1], hinted[2]
    if found := _OPINION.fullmatch(text):
        return Clause("value", tuple(filter(None, (found[1], found[2], found[4]))), found[3] == "well", conduct)
    if found := _INSIGHT.fullmatch(text):
        return Clause("insight", (found[1], found[2]), True, conduct)
    if found := _GROWTH.fullmatch(text):
        return Clause("value", (found[1],), "grow" in found[2], conduct)
    return Clause("fact", (found[2],), not found[1]) if (found := _FACT.fullmatch(text)) else None


@cache
def shared() -> Shared:
    """Load the shared words, once."""
    return msgspec.convert(tomllib.loads(BUILT_IN.with_name("phrases.toml").read_text("utf-8")), Shared)


def pack_files(path: Path) -> Iterator[Path]:
    """Yield a file, or a folder's TOML files in order of name, because the order decides what a seed draws."""
    found = sorted(each for each in path.rglob("*.toml") if not each.name.startswith(".")) if path.is_dir() else [path]
    if not found:
        raise NarrativeError(f"the folder {path} has no .toml file")
    yield from found


def read_pack(path: Path) -> Pack:
    """Read one pack. Raises NarrativeError if the file does not have a pack's shape."""
    pack = read_toml(path, Pack, "pack")
    scenes = tuple(replace(beat, themes=tuple(map(str.casefold, beat.themes))) for beat in pack.scenes)
    return replace(pack, scenes=scenes, themes=tuple(map(str.casefold, pack.themes)))
