"""Leaves only constants in text scripts, since If Then or Concatenate there crashes the editor's Save and the page.

A text that varies becomes one gated copy of its element for each variant. The first copy keeps the element's id.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import count, product
from typing import TypeAlias

from msgspec.structs import replace

from narrative_assets.conversion.building import all_of, any_of, exactly, negation, too_large, with_leaves
from narrative_assets.storyworld.model import Encounter, Option, Reaction, SetProperty, World
from narrative_assets.storyworld.rewrite import with_scripts
from narrative_assets.storyworld.scripts import Event, Op, Operation, Pointer, Script, SpoolStatus, Text, operation

# A condition and the text that it gives. Exactly one of a script's variants holds in any state.
Variant: TypeAlias = tuple[Script, Script]
Origins: TypeAlias = dict[tuple[str, str], str]

MOST_VARIANTS = 16
_MOST_NEW_REACTIONS = 20_000
_COPY_OFFSET = 40


def variants_of(script: Script) -> list[Variant] | None:
    """List the variants of a text script, or return None if it has too many."""
    ways = _ways(script)
    if ways is None:
        return None
    tests: dict[str, list[Script]] = defaultdict(list)
    for way, text in ways:
        tests[text].append(all_of(*(test if holds else negation(test) for test, holds in way.items())))
    return [(any_of(*each) if len(tests) > 1 else True, Text(text)) for text, each in tests.items()]


def _ways(script: Script) -> list[tuple[dict[Script, bool], str]] | None:
    """Each way through a text script: how its conditions went, and the text that results."""
    if not isinstance(script, Operation):
        return [({}, script.value)] if isinstance(script, Text) else None
    parts = script.operands if script.op is Op.CONCATENATE else (*script.operands[1::2], script.operands[-1])
    tests = script.operands[:-1:2]
    found: list[tuple[dict[Script, bool], str]] = [({}, "")] if script.op is Op.CONCATENATE else []
    for index, part in enumerate(parts):
        if (inner := _ways(part)) is None:
            return None
        if script.op is Op.CONCATENATE:
            pairs = [([*a.items(), *b.items()], head + tail) for (a, head), (b, tail) in product(found, inner)]
            found = []
        else:
            taken = [(test, n == index) for n, test in enumerate(tests[: index + 1])]
            pairs = [([*taken, *way.items()], text) for way, text in inner]
        for outcomes, text in pairs:
            way = dict(outcomes)
            if all(way[test] == holds and test is not (not holds) for test, holds in outcomes):
                found.append((way, text))
        if len(found) > MOST_VARIANTS:
            return None
    return found


def with_plain_texts(world: World) -> tuple[World, Origins]:
    """Split each element whose text varies, where that stays small. Also give each copy's original, by kind and id.

    Every option must have a reaction above -1, and every Event must be complete.
    """
    texts = (element.text for kind in (world.encounters, world.options(), world.reactions()) for element in kind)
    if all(isinstance(text, Text) for text in texts):
        return world, {}
    splitter = _Splitter(world, MOST_VARIANTS)
    if splitter.new_reactions() > _MOST_NEW_REACTIONS:
        splitter = _Splitter(world, 1)
    return splitter.world(), splitter.origins


def _assuming(event: Event, test: Script) -> Script:
    return with_leaves(test, lambda leaf: not leaf.negated if isinstance(leaf, Event) and _is(leaf, event) else leaf)


def _is(one: Event, other: Event) -> bool:
    return one.named()[-1] == other.named()[-1]


def _foreseen(test: Script, reaction: Reaction) -> Script | None:
    """The condition that holds as a reaction is weighed if `test` will hold after it. None if that is too large."""
    for effect in reversed(reaction.effects):
        if isinstance(test, bool):
            return test
        written = effect.target.cell if isinstance(effect, SetProperty) else effect.spool
        test = with_leaves(test, partial(_written, written, effect.to))
        if too_large(test):
            return None
    return _assuming(Event(None, None, reaction.id), test)


def _written(target: object, value: Script, leaf: Script) -> Script:
    if isinstance(leaf, Pointer) and leaf.cell == target:
        return value if leaf.coefficient == 1 else operation(Op.MULTIPLY, value, exactly(leaf.coefficient))
    if isinstance(leaf, SpoolStatus) and leaf.spool == target:
        return negation(value) if leaf.negated else value
    return leaf


class _Splitter:
    def __init__(self, world: World, most: int) -> None:
        self._world, self._most = world, most
        self.origins: Origins = {}
        self._copies: dict[tuple[str, str], list[Event]] = defaultdict(list)
        self._taken = {each.id for kind in (world.encounters, world.options(), world.reactions()) for each in kind}
        arriving = defaultdict(list)
        for reaction in world.reactions():
            arriving[reaction.consequence].append(reaction)
        self._scenes: dict[str, list[Variant]] = {}
        for each in world.encounters:
            # An encounter has occurred by the time that its text is shown.
            variants = [(_assuming(Event(each.id), test), text) for test, text in self._variants(each.text)]
            foreseeable = all(_foreseen(test, link) is not None for test, _ in variants for link in arriving[each.id])
            self._scenes[each.id] = variants if foreseeable else [(True, each.text)]
        self._names = {name: [self._name("encounter", name) for _ in each] for name, each in self._scenes.items()}

    def new_reactions(self) -> int:
        """Count the reactions that splitting would add."""
        return sum(
            len(self._scenes[e.id]) * len(self._variants(o.text)) * len(self._outcomes(r)) - 1
            for e in self._world.encounters
            for o in e.options
            for r in o.reactions
        )

    def world(self) -> World:
        """Build the world of copies. An event has occurred there if any of its copies has."""
        old = self._world
        encounters = tuple(copy for encounter in old.encounters for copy in self._encounter(encounter))
        extras = dict(old.extras)
        for (kind, name), origin in self.origins.items():
            if name != origin and (keys := old.extras.get((kind, origin))):
                extras[kind, name] = keys
                if kind == "encounter" and isinstance(y := keys.get("graph_position_y"), int | float):
                    extras[kind, name] = keys | {"graph_position_y": y + _COPY_OFFSET * self._names[origin].index(name)}
        world = replace(old, encounters=encounters, extras=extras)
        return with_scripts(world, lambda script: with_leaves(script, self._any_copy))

    def _any_copy(self, leaf: Script) -> Script:
        if not isinstance(leaf, Event) or len(copies := self._copies[leaf.named()[-1]]) == 1:
            return leaf
        return negation(any_of(*copies)) if leaf.negated else any_of(*copies)

    def _variants(self, text: Script) -> list[Variant]:
        variants = variants_of(text)
        return variants if variants and len(variants) <= self._most else [(True, text)]

    def _name(self, kind: str, origin: str) -> str:
        name = origin
        if (kind, origin) in self.origins:
            name = next(name for n in count(2) if (name := f"{origin}~{n}") not in self._taken)
        self._taken.add(name)
        self.origins[kind, name] = origin
        return name

    def _encounter(self, old: Encounter) -> Iterator[Encounter]:
        names = self._names[old.id]
        for name, (test, text) in zip(names, self._scenes[old.id], strict=True):
            self._copies["encounter", old.id].append(Event(name))
            gate = all_of(old.acceptability, test, Event(old.id, negated=True)) if names[1:] else old.acceptability
            options = tuple(copy for option in old.options for copy in self._option(option, name))
            yield replace(old, id=name, text=text, acceptability=gate, options=options)

    def _option(self, old: Option, home: str) -> Iterator[Option]:
        for test, text in self._variants(old.text):
            name = self._name("option", old.id)
            self._copies["option", old.id].append(Event(home, name))
            reactions = tuple(copy for reaction in old.reactions for copy in self._reaction(reaction, home, name))
            yield replace(old, id=name, text=text, visibility=all_of(old.visibility, test), reactions=reactions)

    def _reaction(self, old: Reaction, home: str, option: str) -> Iterator[Reaction]:
        for test, text, consequence in self._outcomes(old):
            name = self._name("reaction", old.id)
            self._copies["reaction", old.id].append(Event(home, option, name))
            desirability = old.desirability if test is True else operation(Op.IF, test, old.desirability, exactly(-1))
            yield replace(old, id=name, text=text, desirability=desirability, consequence=consequence)

    def _outcomes(self, old: Reaction) -> list[tuple[Script, Script, str | None]]:
        """Each text of a reaction, with each copy of the encounter that it leads to. Both follow its effects."""
        texts = [(_foreseen(test, old), text) for test, text in self._variants(old.text)]
        if any(test is None for test, _ in texts):
            texts = [(True, old.text)]
        links: list[tuple[Script | None, str | None]] = [(True, None)]
        if old.consequence is not None:
            tests = (_foreseen(test, old) for test, _ in self._scenes[old.consequence])
            links = list(zip(tests, self._names[old.consequence], strict=True))
        return [(all_of(a, b), text, to) for a, text in texts for b, to in links if a is not None and b is not None]
