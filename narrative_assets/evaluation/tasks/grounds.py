"""Decides what the visible text of a play gives grounds for. The state holds much that no passage tells."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from narrative_assets.evaluation.tasks.positions import Position
from narrative_assets.storyworld.drafts.logic import implied
from narrative_assets.storyworld.model import FACT, Option, SetProperty, World, is_fact, scene_of
from narrative_assets.storyworld.scripts import Cell, Event, Pointer, Script, SpoolStatus, walk

# The planner moves an opinion this far only if the outcome tells of it. A mere witness's opinion moves less.
TOLD = 0.3
# The compiler's own facts, which record the course of a play.
_MARKS = tuple(f"{FACT}{name}:" for name in ("seen", "chose", "active"))


class Grounds(NamedTuple):
    """The latest turn that a condition rests on, or None if it rests only on what never happened."""

    turn: int | None


def is_planned(world: World) -> bool:
    """Say whether a world is the procedural writer's, as stored or as a draft. Only its packs tie opinions to text."""
    about = world.extras.get(("world", ""), {})
    return bool(about["storyworld_author"] == "procedural" if "storyworld_author" in about else about.get("plot"))


def is_errand(world: World, option: Option) -> bool:
    """Say whether an option only leads to the next scene, in a world where others change the state."""
    effects = (effect for reaction in option.reactions for effect in reaction.effects)
    cells = (effect.target.cell for effect in effects if isinstance(effect, SetProperty))
    return bool(world.properties) and all(cell[1].startswith(_MARKS) for cell in cells)


@lru_cache(maxsize=4096)
def names(text: str, name: str) -> bool:
    """Say whether a text has a person's name as a whole word."""
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None


def gate_cells(option: Option) -> frozenset[Cell]:
    """Collect the cells that open or close an option. There are none if it turns on anything but cells."""
    gates = (option.visibility, option.performability)
    return frozenset() if any(map(_reads_history, gates)) else cells_of(gates[0]) | cells_of(gates[1])


def cells_of(script: Script) -> frozenset[Cell]:
    """Collect the cells that a script reads."""
    return frozenset(node.cell for node in walk(script) if isinstance(node, Pointer))


def deciding_cells(option: Option) -> frozenset[Cell]:
    """Collect the cells on which an option's outcome turns, apart from those that only choose its wording."""
    copies: dict[str, list[frozenset[Cell]]] = defaultdict(list)
    for reaction in option.reactions:
        if _reads_history(reaction.desirability):
            return frozenset()
        copies[scene_of(reaction.id)].append(cells_of(reaction.desirability))
    if len(copies) < 2:
        return frozenset()
    return frozenset().union(*(frozenset.intersection(*each) for each in copies.values()))


def grounds_for(world: World, position: Position, cells: Collection[Cell]) -> Grounds | None:
    """Find where a play shows the value of each cell, or give None if it leaves one in doubt.

    A fact is shown by the outcome that made it true, and one that is false by there being no such outcome. An opinion
    is shown if the play has moved it, and has moved the holder's opinions of that person one way only, on every axis.
    """
    turns = []
    for cell in cells:
        if world.initial.get(cell) or cell[1].startswith(f"{FACT}active:"):
            return None
        if is_fact(cell[1]):
            turns += [position.facts[cell]] if cell in position.facts else []
            continue
        who = (cell[0], *cell[2:])
        moves = [(n, each) for n, turn in enumerate(position.turns) for each in turn.changes if each.who == who]
        own = [n for n, each in moves if each.axis == cell[1]]
        if not (is_planned(world) and own and one_way([each.amount for _, each in moves])):
            return None
        turns.append(own[-1])
    return Grounds(max(turns, default=None)) if cells else None


def one_way(amounts: Collection[float]) -> bool:
    """Say whether changes are all rises or all falls."""
    return all(amount > 0 for amount in amounts) or all(amount < 0 for amount in amounts)


def recalled_facts(world: World) -> Mapping[str, frozenset[Cell]]:
    """Map each variant of a scene that is shown only after some facts to those facts, which its own sentences recall.

    The last variant of a scene is the plain one. Variants that turn on an opinion are left out.
    """
    plain = {scene_of(each.id): each for each in world.encounters}
    read: dict[str, set[Cell]] = defaultdict(set)
    for each in world.encounters:
        shared = implied(plain[scene_of(each.id)].acceptability, True)
        for atom in implied(each.acceptability, True).keys() - shared.keys():
            read[each.id] |= cells_of(atom)
    for option in world.options():
        for linked in option.reactions:
            if linked.consequence and plain[scene_of(linked.consequence)].id != linked.consequence:
                wanted = (scene_of(linked.id), linked.text, plain[scene_of(linked.consequence)].id)
                for other in option.reactions:
                    if (scene_of(other.id), other.text, other.consequence) == wanted:
                        read[linked.consequence] |= cells_of(linked.desirability) - cells_of(other.desirability)
    return {
        name: frozenset(cells)
        for name, cells in read.items()
        if cells and all(is_fact(cell[1]) and not cell[1].startswith(_MARKS) for cell in cells)
    }


def _reads_history(script: Script) -> bool:
    return any(isinstance(node, Event | SpoolStatus) for node in walk(script))
