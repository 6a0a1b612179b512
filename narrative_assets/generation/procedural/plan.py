"""A story before it has words. Layout and tuning fill in the scenes; after `plan_story` they are only read."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from narrative_assets.generation.catalogues import Setting
from narrative_assets.generation.configs import Config
from narrative_assets.generation.procedural.library import Beat, Move, Premise

PLAYER = "you"


class Person(NamedTuple):
    """A member of the cast, or a walk-on, who has no id and no state and goes by a role."""

    id: str
    name: str
    pronoun: str
    role: str
    part: str


class Trait(NamedTuple):
    """An axis, the conduct that moves it, and its poles as they can follow "thinks you"."""

    axis: str
    conduct: str
    low: str
    high: str


class Cell(NamedTuple):
    """What `holder` thinks of the player on an axis; for the player, what the player is."""

    holder: str
    axis: str


class Test(NamedTuple):
    """A comparison of one cell with a threshold."""

    cell: Cell
    threshold: float
    above: bool = True


@dataclass(slots=True, eq=False)
class Result:
    """An outcome. Without a `next`, a scene is selected."""

    favourable: bool = True
    when: tuple[Test, ...] = ()
    changes: list[tuple[Cell, float]] = field(default_factory=list)
    next: "Node | None" = None
    opens: int | None = None
    closes: int | None = None


@dataclass(slots=True, eq=False)
class Option:
    """A choice: a move, or else setting off for the scene that it leads to."""

    move: Move | None
    results: list[Result]
    # An earned option is offered only where its move would succeed, which `gate` then tests.
    earned: bool = False
    gate: tuple[Test, ...] = ()
    unless_seen: "Node | None" = None
    after_any: "tuple[Node, ...]" = ()


@dataclass(slots=True, eq=False)
class Node:
    """A scene of a plan, before it has words."""

    id: str
    kind: Literal["opening", "scene", "hub", "fork", "storylet", "hearing", "secret", "ending"]
    beat: Beat
    person: Person | None
    place: str
    options: list[Option]
    act: int = 0
    # Selected scenes are on offer from `after` until `before`. One without a `priority` comes when no other is left.
    after: "Node | None" = None
    before: "Node | None" = None
    gate: Test | None = None
    priority: tuple[Cell, int] | None = None


@dataclass(frozen=True)
class Company:
    """Who and what a story is made of. `cast` leaves out the player, and begins with the suspect."""

    setting: Setting
    premise: Premise
    secret: Beat
    cast: tuple[Person, ...]
    walk_ons: tuple[Person, ...]
    traits: tuple[Trait, ...]


@dataclass(frozen=True)
class Plan:
    """A story's cast, scenes and mechanics, before it has words."""

    config: Config
    # Seeds the wording, so that a plan always reads the same.
    key: str
    company: Company
    nodes: tuple[Node, ...]


def option_key(node: Node, option: int) -> str:
    """Passages are keyed by the ids that the compiled world gives them."""
    return f"{node.id}_o{option}"


def result_key(node: Node, option: int, result: int) -> str:
    """Return the key of an outcome's passage, which is its reaction's id in the compiled world."""
    return f"{node.id}_o{option}_r{result}"
