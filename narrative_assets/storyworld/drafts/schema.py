"""The shape of a draft. Conditions and effects are short strings, which `expressions` parses."""

from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

# A letter of any alphabet, then letters, digits or underscores. It is spelled by what it leaves out, which is ASCII's
# other characters, because `\w` means something else in each engine that reads the schema.
NAME = r"[^\x00-\x40\x5b-\x60\x7b-\xa0][^\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\xa0]*"

Id = Annotated[str, Meta(pattern=f"^{NAME}$")]
Prose = Annotated[str, Meta(min_length=1)]


# The fields of these classes go into the schema that models are sent, so a change alters every request.
class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):  # noqa: D101
    pass


class Member(Part, frozen=True):
    """A character. The first of the cast is the player."""

    id: Id
    name: Prose
    pronoun: str = "they"


class Outcome(Part, frozen=True):
    """What follows a choice: the first outcome whose `when` holds. An empty `next` selects a scene."""

    text: Prose
    when: str = ""
    effects: tuple[str, ...] = ()
    next: str = ""


class Choice(Part, frozen=True):
    """Something the player can do while its `gate` holds."""

    text: Prose
    outcomes: Annotated[tuple[Outcome, ...], Meta(min_length=1)]
    gate: str = ""
    id: str = ""


class Scene(Part, frozen=True):
    """A scene without choices is an ending. `gate` and `priority` govern its selection."""

    id: Id
    act: Id
    title: str
    text: Prose
    gate: str = ""
    priority: str | float = ""
    choices: tuple[Choice, ...] = ()


class Draft(Part, frozen=True):
    """A story in compact form. Play starts at the first scene."""

    title: Prose
    about: str
    cast: Annotated[tuple[Member, ...], Meta(min_length=1)]
    axes: tuple[Id, ...]
    acts: Annotated[tuple[Id, ...], Meta(min_length=1)]
    scenes: Annotated[tuple[Scene, ...], Meta(min_length=1)]
    setup: tuple[str, ...] = ()
    plot: str = ""


def draft_json(draft: Draft) -> str:
    """Encode a draft as compact JSON."""
    return msgspec.json.encode(draft).decode()


@cache
def draft_schema() -> dict[str, Any]:
    """The published JSON Schema of a draft. Callers must not change it."""
    _, parts = msgspec.json.schema_components([Draft])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **parts.pop("Draft"), "$defs": parts}
