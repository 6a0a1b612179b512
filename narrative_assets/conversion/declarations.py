"""Declares every value that a world uses, as the editor needs."""

from collections.abc import Collection
from itertools import count, product

from msgspec.structs import replace

from narrative_assets.storyworld.model import Character, Property, World
from narrative_assets.storyworld.scripts import Cell

_EVERYONE = "all cast members"
_DEEPEST_NEW_PROPERTY = 2
_MOST_VALUES = 100_000


def unused_name(wanted: str, taken: Collection[str]) -> str:
    """Return `wanted`, with a number added if it is taken."""
    return next(name for n in count(1) if (name := wanted if n == 1 else f"{wanted}_{n}") not in taken)


class Declarations:
    """Declares a world's values. `cells` maps each cell to the one that holds its value in the editor."""

    def __init__(self, world: World) -> None:
        self._cast = {character.id: character for character in world.characters}
        self._properties = {each.id: each for each in world.properties}
        self._taken = {*self._properties, *(cell[1] for cell in world.initial)}
        self._flattened: dict[tuple[str, ...], str] = {}
        for cell in world.initial:
            self._cast.setdefault(cell[0], Character(cell[0], cell[0], "they"))
        self.cells = {cell: self._declared(cell) for cell in world.initial}
        self.reserved: Cell = (next(iter(self._cast), "narrator"), unused_name("Reserved_Constant", self._taken))

    def applied(self, world: World, reserved_value: float | None) -> World:
        """Return the world with its cast, properties and starting values complete."""
        if reserved_value is not None:
            holder, name = self.reserved
            self._cast.setdefault(holder, Character(holder, holder, "they"))
            self._properties[name] = Property(name, name, 0, reserved_value)
        initial = {self.cells[cell]: value for cell, value in world.initial.items()}
        extras = dict(world.extras)
        for each in self._properties.values():
            keys = extras.get(("property", each.id), {})
            holders: Collection[str] = self._cast
            if keys.get("attribution_target", _EVERYONE) != _EVERYONE:
                holders = dict.fromkeys(cell[0] for cell in initial if cell[1] == each.id)
                affected = keys.get("affected_characters")
                if keys["attribution_target"] == "some cast members" and isinstance(affected, list):
                    listed = [*affected, *(name for name in holders if name not in affected)]
                    extras["property", each.id] = keys | {"affected_characters": listed}
            if len(holders) * len(self._cast) ** each.depth <= _MOST_VALUES:
                for holder, *about in product(holders, *[self._cast] * each.depth):
                    initial.setdefault((holder, each.id, *about), each.default)
        cast, properties = tuple(self._cast.values()), tuple(self._properties.values())
        return replace(world, characters=cast, properties=properties, initial=initial, extras=extras)

    def _declared(self, cell: Cell) -> Cell:
        character, name, *about = cell
        if all(other in self._cast for other in about):
            if name not in self._properties and len(about) <= _DEEPEST_NEW_PROPERTY:
                self._properties[name] = Property(name, name, len(about), 0.0)
            if name in self._properties and self._properties[name].depth == len(about):
                return cell
        # A keyring that does not fit its property is a value of its own, and so gets a property of its own.
        if cell[1:] not in self._flattened:
            flat = self._flattened[cell[1:]] = unused_name("_".join(cell[1:]), self._taken)
            self._taken.add(flat)
            self._properties[flat] = Property(flat, flat, 0, 0.0)
        return character, self._flattened[cell[1:]]
