"""The graph of a story before anything is known of its plot: a place for each scene."""

from itertools import cycle
from typing import Literal, NamedTuple

from narrative_assets.generation.configs import Config

# Every play shows a `main` scene, a `fork` and a `hub`. The two choices of the last two each lead to a `branch`, and
# a hub's branches lead back to it. An `earned` scene is shown if its condition holds.
Role = Literal["main", "earned", "fork", "hub", "branch", "ending"]

_PATTERNS: dict[str, tuple[Role, ...]] = {
    "branch-and-merge": ("fork", "main", "earned"),
    "hub": ("main", "hub", "earned"),
    "storylets": ("main", "main", "earned", "earned"),
    "parallel-threads": ("main", "main", "earned"),
}


class Place(NamedTuple):
    """A scene's place. `number` counts from 0 in the order of play, and a branch has its `parent`'s."""

    number: int
    role: Role
    act: int
    parent: int | None = None

    @property
    def id(self) -> str:
        """The scene's id in the draft."""
        return scene_id(self.number)

    @property
    def is_certain(self) -> bool:
        """Whether every play shows the scene."""
        return self.role in ("main", "fork", "hub")


def scene_id(number: int) -> str:
    """Name the scene in this place."""
    return f"s{number + 1}"


def lay_out(config: Config) -> list[Place]:
    """List the places of a config's scenes, with the endings last."""
    count, places = config.encounters - config.endings, list[Place]()

    def add(role: Role, parent: int | None = None) -> None:
        act = min(len(places), count - 1) * config.spools // count
        places.append(Place(len(places), role, act, parent))

    roles = cycle(_PATTERNS[config.structure])
    while (here := len(places)) < count:
        role = next(roles)
        if role not in ("fork", "hub"):
            add(role)
        elif here + 3 > count:
            add("main")
        else:
            add(role)
            add("branch", here)
            add("branch", here)
    for _ in range(config.endings):
        add("ending")
    return places
