"""Disguised copies of a world: what a search by dynamics must see through."""

from collections.abc import Callable, Sequence
from itertools import cycle
from random import Random
from typing import TypeVar

from msgspec.structs import replace

from narrative_assets.storyworld.model import FACT, Effect, Encounter, Option, Reaction, SetProperty, World, is_fact
from narrative_assets.storyworld.scripts import (
    Cell,
    Event,
    Number,
    Operation,
    Pointer,
    Script,
    SpoolStatus,
    Text,
    plain_text,
    walk,
)

T = TypeVar("T")

AMOUNT_CHANGE = 0.1


def edited_copy(world: World, donor: World, rng: Random) -> World:
    """Every edit at once. The prose comes from `donor`."""
    world = with_amounts_moved(without_an_option(world, rng), rng)
    return renamed(with_text_of(with_options_shuffled(reordered(world, rng), rng), donor), rng)


def renamed(world: World, rng: Random) -> World:
    """Every id and name is replaced by a random one. A fact keeps the prefix that makes it a fact."""
    names: dict[str, str] = {}

    def new(old: str) -> str:
        return names.setdefault(old, f"{FACT if is_fact(old) else ''}x{rng.getrandbits(48):x}")

    def cell(old: Cell) -> Cell:
        return tuple(map(new, old))

    def leaf(node: Script) -> Script:
        if isinstance(node, Pointer):
            return replace(node, cell=cell(node.cell))
        if isinstance(node, Event):
            return replace(node, **{kind: new(name) for kind, name in node.named()})
        return replace(node, spool=new(node.spool)) if isinstance(node, SpoolStatus) else node

    def effect(old: Effect) -> Effect:
        if isinstance(old, SetProperty):
            return replace(old, target=leaf(old.target), to=_mapped(old.to, leaf))
        return replace(old, spool=new(old.spool), to=_mapped(old.to, leaf))

    def scripts(element: object, *fields: str) -> dict[str, Script]:
        return {field: _mapped(getattr(element, field), leaf) for field in ("text", *fields)}

    def reaction(old: Reaction) -> Reaction:
        links = {"id": new(old.id), "consequence": old.consequence and new(old.consequence)}
        return replace(old, effects=tuple(map(effect, old.effects)), **links, **scripts(old, "desirability"))

    def option(old: Option) -> Option:
        gates = scripts(old, "visibility", "performability")
        return replace(old, id=new(old.id), reactions=tuple(map(reaction, old.reactions)), **gates)

    def encounter(old: Encounter) -> Encounter:
        parts = {"spools": tuple(map(new, old.spools)), "options": tuple(map(option, old.options))}
        return replace(old, id=new(old.id), **parts, **scripts(old, "acceptability", "desirability"))

    named = {
        kind: tuple(replace(each, id=new(each.id), name=new(each.name)) for each in getattr(world, kind))
        for kind in ("characters", "properties", "spools")
    }
    return replace(
        world,
        about=_mapped(world.about, leaf),
        encounters=tuple(map(encounter, world.encounters)),
        initial={cell(old): value for old, value in world.initial.items()},
        start=world.start and new(world.start),
        extras={},
        **named,
    )


def with_text_of(world: World, donor: World) -> World:
    pages = cycle(donor.encounters)
    choices = cycle([Text(plain_text(option.text)) for option in donor.options()] or [Text("")])
    replies = cycle([Text(plain_text(reaction.text)) for reaction in donor.reactions()] or [Text("")])
    world = with_reactions(world, lambda reaction: replace(reaction, text=next(replies)))
    world = _with_options(world, lambda options: [replace(option, text=next(choices)) for option in options])
    encounters = tuple(
        replace(own, title=page.title, text=Text(plain_text(page.text)))
        for own, page in zip(world.encounters, pages, strict=False)
    )
    return replace(world, title=donor.title, about=Text(plain_text(donor.about)), encounters=encounters)


def reordered(world: World, rng: Random) -> World:
    """Shuffles all but the options, and what play depends on: ties go to the earlier spool, encounter and reaction."""

    def effects(reaction: Reaction) -> Reaction:
        return replace(reaction, effects=_shuffled(reaction.effects, rng)) if _commute(reaction.effects) else reaction

    def selectable(encounter: Encounter) -> bool:
        return bool(encounter.spools) and encounter.acceptability is not False

    in_order = filter(selectable, world.encounters)
    world = replace(
        world,
        characters=_shuffled(world.characters, rng),
        properties=_shuffled(world.properties, rng),
        encounters=tuple(next(in_order) if selectable(each) else each for each in _shuffled(world.encounters, rng)),
        initial=dict(_shuffled(list(world.initial.items()), rng)),
    )
    return with_reactions(world, effects)


def with_options_shuffled(world: World, rng: Random) -> World:
    """The odds are the same, but a seeded rehearsal draws other plays."""
    return _with_options(world, lambda options: _shuffled(options, rng))


def with_amounts_moved(world: World, rng: Random) -> World:
    """Each constant in each effect on a property moves by up to a tenth, on its own."""

    def moved(node: Script) -> Script:
        if not isinstance(node, Number):
            return node
        return replace(node, written=node.written * rng.uniform(1 - AMOUNT_CHANGE, 1 + AMOUNT_CHANGE))

    def effect(old: Effect) -> Effect:
        return replace(old, to=_mapped(old.to, moved)) if isinstance(old, SetProperty) else old

    return with_reactions(world, lambda reaction: replace(reaction, effects=tuple(map(effect, reaction.effects))))


def without_an_option(world: World, rng: Random) -> World:
    """Any option of an encounter that has several, even one that a whole branch hangs on."""
    removable = [option for each in world.encounters if len(each.options) > 1 for option in each.options]
    gone = rng.choice(removable) if removable else None
    return _with_options(world, lambda options: [option for option in options if option is not gone])


def _commute(effects: Sequence[Effect]) -> bool:
    """Whether none of them reads or writes what another writes."""

    def place(node: object) -> object:
        return node.cell if isinstance(node, Pointer) else getattr(node, "spool", None)

    writes = [place(effect.target if isinstance(effect, SetProperty) else effect) for effect in effects]
    touches = [{written, *map(place, walk(effect.to))} for written, effect in zip(writes, effects, strict=True)]
    return all(sum(written in touched for touched in touches) == 1 for written in writes)


def _mapped(script: Script, leaf: Callable[[Script], Script]) -> Script:
    if isinstance(script, Operation):
        return Operation(script.op, tuple(_mapped(operand, leaf) for operand in script.operands))
    return leaf(script)


def _shuffled(items: Sequence[T], rng: Random) -> tuple[T, ...]:
    return tuple(rng.sample(items, len(items)))


def _with_options(world: World, change: Callable[[Sequence[Option]], Sequence[Option]]) -> World:
    encounters = tuple(replace(each, options=tuple(change(each.options))) for each in world.encounters)
    return replace(world, encounters=encounters)


def with_reactions(world: World, change: Callable[[Reaction], Reaction]) -> World:
    return _with_options(
        world, lambda options: [replace(o, reactions=tuple(map(change, o.reactions))) for o in options]
    )
