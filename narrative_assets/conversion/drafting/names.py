"""Gives a world's elements the names that they have in its draft. An id that a draft allows is kept."""

import re
from collections.abc import Iterable, Iterator

from narrative_assets.conversion.declarations import unused_name
from narrative_assets.storyworld.drafts.arithmetic import RESERVED
from narrative_assets.storyworld.drafts.expressions import belief
from narrative_assets.storyworld.drafts.logic import TRUE
from narrative_assets.storyworld.drafts.schema import NAME
from narrative_assets.storyworld.model import FACT, SetProperty, World, is_fact
from narrative_assets.storyworld.scripts import ZERO, Cell, Event, Pointer, Script, walk

_KEYWORDS = ("and", "or", "not", "at", "seen", "chose", "active", "true", "false")
_DEEPEST_BELIEF = 2


def scripts_of(world: World) -> Iterator[Script]:
    """Yield every whole script of a world, those of its effects too."""
    yield world.about
    for encounter in world.encounters:
        yield from (encounter.text, encounter.acceptability, encounter.desirability)
        for option in encounter.options:
            yield from (option.text, option.visibility, option.performability)
            for reaction in option.reactions:
                yield from (reaction.text, reaction.desirability, *(effect.to for effect in reaction.effects))


def is_mark(cell: Cell) -> bool:
    """Say whether the compiler keeps `seen`, `chose` or `active` in this cell."""
    return cell[1].startswith((f"{FACT}seen:", f"{FACT}chose:", f"{FACT}active:"))


def as_name(wanted: str) -> str:
    """Spell an id so that a draft allows it."""
    if re.fullmatch(NAME, wanted) and not re.search(r"\s", wanted):
        return wanted
    name = re.sub(r"\W+", "_", wanted).strip("_")
    return name if re.fullmatch(NAME, name) else f"x{name}"


def _named(ids: Iterable[str], forbidden: Iterable[str] = ()) -> dict[str, str]:
    unique, taken = list(dict.fromkeys(ids)), set(forbidden)
    kept = {each for each in unique if as_name(each) == each} - taken
    taken |= kept
    names = {}
    for each in unique:
        names[each] = each if each in kept else unused_name(as_name(each), taken)
        taken.add(names[each])
    return names


class Names:
    """The draft's names, by the world's ids. With `has_marks`, the compiler's own facts get none.

    `values` and `facts` spell the cells, `constants` has those that only hold a converted world's large numbers, and
    `cells` gives the cell that each value or fact has once the draft is compiled.
    """

    def __init__(self, world: World, has_marks: bool) -> None:
        nodes = {node for script in set(scripts_of(world)) for node in walk(script)}
        writes = [e for reaction in world.reactions() for e in reaction.effects if isinstance(e, SetProperty)]
        written = {effect.target.cell for effect in writes}
        used = written | {node.cell for node in nodes if isinstance(node, Pointer)}
        self.constants = {c: value for c, value in world.initial.items() if c[1] == RESERVED and c not in written}
        cells = [cell for cell, value in world.initial.items() if value or cell in used]
        cells = [cell for cell in cells if cell not in self.constants and not (has_marks and is_mark(cell))]

        strangers = (name for cell in cells for name in (cell[0], *cell[2:][:_DEEPEST_BELIEF]))
        self.cast = _named([*(each.id for each in world.characters), *strangers] or ["you"])
        self.scenes = _named((each.id for each in world.encounters), ["wild"])
        self.acts = _named(each.id for each in world.spools)
        self.choices = {
            option.id: f"{self.scenes[encounter.id]}.{n}"
            for encounter in world.encounters
            for n, option in enumerate(encounter.options, 1)
        }

        player = next(iter(self.cast))
        numeric = {effect.target.cell for effect in writes if effect.to not in (TRUE, ZERO)}
        numeric.update(cell for cell in cells if world.initial[cell] not in (0, TRUE.value))
        facts = [c for c in cells if len(c) == 2 and c[0] == player and is_fact(c[1]) and c not in numeric]
        spelled = _named((cell[1].removeprefix(FACT) for cell in facts), _KEYWORDS)
        self.facts: dict[Cell, str] = {cell: spelled[cell[1].removeprefix(FACT)] for cell in facts}
        # A draft cannot ask whether an outcome was taken, so such an outcome sets a fact.
        asked = sorted({node.reaction for node in nodes if isinstance(node, Event) and node.reaction})
        self.outcomes = _named(asked, [*_KEYWORDS, *spelled.values()])

        self.axes: dict[str, None] = {}
        self.values: dict[Cell, str] = {}
        self.cells: dict[Cell, Cell] = {cell: (self.cast[player], FACT + name) for cell, name in self.facts.items()}
        self._name_values(world, [cell for cell in cells if cell not in self.facts])

    def _name_values(self, world: World, cells: list[Cell]) -> None:
        declared = [(p.id, 0) for p in world.properties if not (p.depth or is_fact(p.id) or p.id == RESERVED)]
        kinds = list(dict.fromkeys([*declared, *map(_kind, cells)]))
        # What fits a draft as it is chooses first, so that it keeps its property.
        axes: dict[tuple[str, int], str] = {}
        taken: set[str] = set()
        for name, depth in sorted(kinds, key=lambda kind: belief(_axis(*kind), kind[1]) != kind[0]):
            # A belief's property may have been used at another depth than its own.
            is_belief = depth and name.startswith("p") and (name[1:], 0) in declared
            axis = as_name(name[1:]) if is_belief else _axis(name, depth)
            while belief(axis, depth) in taken or (axis in taken and axis not in axes.values()):
                axis += "_"
            axes[name, depth] = axis
            taken |= {axis, belief(axis, depth)}
        self.axes = dict.fromkeys(axes[kind] for kind in kinds)
        for cell in cells:
            name, depth = _kind(cell)
            holder, axis, about = self.cast[cell[0]], axes[name, depth], [self.cast[c] for c in cell[2 : 2 + depth]]
            self.values[cell] = ".".join((holder, axis, *about))
            self.cells[cell] = (holder, belief(axis, depth), *about)


def _kind(cell: Cell) -> tuple[str, int]:
    """Give a cell's property and depth. Keys that are too many for a belief become part of the property's name."""
    return (cell[1], len(cell) - 2) if len(cell) - 2 <= _DEEPEST_BELIEF else (" ".join(cell[1:]), 0)


def _axis(name: str, depth: int) -> str:
    bare = name.removeprefix("p" * depth)
    return as_name(bare if re.fullmatch(NAME, bare) else name)
