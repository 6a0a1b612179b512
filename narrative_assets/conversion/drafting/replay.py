"""Plays a world and its draft side by side, and finds the first thing that a player or a script could tell apart."""

import random
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from narrative_assets.engine.game import Game
from narrative_assets.engine.program import turn_limit
from narrative_assets.storyworld.diagnostics import quoted
from narrative_assets.storyworld.drafts.variants import tidied
from narrative_assets.storyworld.model import World, scene_of
from narrative_assets.storyworld.scripts import Cell, cell_key

PLAYS = 200
# No play begins after this many choices, so that a world that loops costs no more than a long one.
_MOST_CHOICES = 10_000
# A product of two varying values is compiled to a blend, which can differ in its last digit.
_TOLERANCE = 1e-12


class Difference(NamedTuple):
    """Where in the original two plays part, and how."""

    encounter: str | None
    cause: str


def first_difference(
    world: World, compiled: World, scenes: Mapping[str, str], cells: Mapping[Cell, Cell]
) -> Difference | None:
    """Make the same choices in both worlds. `scenes` and `cells` give the draft's name for each of the original's."""
    old, new, rng = Game(world), Game(compiled), random.Random(0)
    keys = [(cell_key(one), cell_key(other)) for one, other in cells.items() if other in compiled.initial]
    tried: Counter[str] = Counter()
    for play in range(PLAYS):
        if tried.total() > _MOST_CHOICES:
            break
        old.restart()
        new.restart()
        for _ in range(turn_limit(world)):
            here = old.encounter
            if cause := _in_the_scene(old, new, scenes) or _in_the_values(old.state, new.state, keys):
                return Difference(here, cause)
            if not (options := old.open_options):
                break
            # Every other play prefers what has been tried least, which finds the options that seldom open.
            pick = min(range(len(options)), key=lambda n: (play % 2 and tried[options[n]], rng.random()))
            tried[options[pick]] += 1
            told, retold = old.choose(options[pick]).text, new.choose(new.open_options[pick]).text
            if not _reads_alike(told, retold):
                return Difference(here, f"{quoted(options[pick])} is answered {quoted(retold)}, not {quoted(told)}")
    return None


def _reads_alike(one: str, other: str) -> bool:
    """A text with variants has its spaces closed up, which the writer reports by itself."""
    return one == other or tidied(one) == tidied(other)


def _in_the_scene(old: Game, new: Game, scenes: Mapping[str, str]) -> str | None:
    wanted, shown = old.encounter and scenes[old.encounter], new.encounter and scene_of(new.encounter)
    if wanted != shown:
        return f"it comes to {quoted(shown) if shown else 'no scene'}, not {quoted(wanted) if wanted else 'a stop'}"
    if old.title != new.title or not _reads_alike(old.text, new.text):
        return f"the scene reads {quoted(new.text)}, not {quoted(old.text)}"
    offered, reoffered = ([game.option_text(each) for each in game.open_options] for game in (old, new))
    if len(offered) != len(reoffered) or not all(map(_reads_alike, offered, reoffered)):
        return f"the open choices are {quoted(reoffered)}, not {quoted(offered)}"
    return None if old.stopped == new.stopped else f"the play stops as {new.stopped}, not {old.stopped}"


def _in_the_values(old: Mapping[str, float], new: Mapping[str, float], keys: list[tuple[str, str]]) -> str | None:
    for one, other in keys:
        if old[one] != new[other] and not abs(old[one] - new[other]) <= _TOLERANCE:
            return f"{quoted(one)} is {new[other]!r}, not {old[one]!r}"
    return None
