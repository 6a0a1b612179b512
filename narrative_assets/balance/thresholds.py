"""Finds the thresholds of a world or a draft, and puts other numbers in their places."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from msgspec.structs import replace

from narrative_assets.storyworld.drafts.decompiler import Decompiler
from narrative_assets.storyworld.drafts.logic import conditions_in, joined
from narrative_assets.storyworld.drafts.schema import Choice, Draft, Scene
from narrative_assets.storyworld.drafts.syntax import NUMBER
from narrative_assets.storyworld.model import Encounter, Option, World, is_fact, scene_of
from narrative_assets.storyworld.scripts import (
    BOUND,
    COMPARISONS,
    CONNECTIVES,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    walk,
)

# A number that is one whole side of a comparison. One that is part of a formula is a weight or an offset.
_DRAFT_THRESHOLD = re.compile(
    rf"(?P<lead>(?P<right>[<>]=?)\s*|(?:^|[(,]|\b(?:and|or|not)\s)\s*)(?P<number>{NUMBER})"
    r"(?(right)(?=\s*(?:$|[),])|\s+(?:and|or)\b)|(?=\s*[<>]))"
)


class Place(NamedTuple):
    """Where a condition stands: a scene's gate or priority, an option's gate, or a reaction's `when`."""

    kind: Literal["gate", "priority", "when"]
    scene: str
    option: str | None = None
    reaction: str | None = None

    def __str__(self) -> str:
        if self.option is None:
            return f"{self.kind} of scene {self.scene}"
        owner = f"option {self.option}" if self.reaction is None else f"reaction {self.reaction}"
        return f"{self.kind} of {owner} in scene {self.scene}"


@dataclass(frozen=True)
class Threshold:
    """A number that a value is compared with. Those of equal `test` are the same comparison in different places."""

    place: Place
    value: float
    bounded: bool
    test: Hashable


# New values, by the thresholds' numbers.
Moves: TypeAlias = Mapping[int, float]
# Is given a comparison and its threshold, and returns the number to put there.
_Swap: TypeAlias = Callable[[Hashable, Number], Number]


class WorldThresholds:
    """The thresholds of a world.

    A comparison that stands in every variant of a scene or an outcome is one threshold, and so is one that an
    option's reactions share. One that only some variants have chooses their wording, and is left alone.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        copies: dict[Place, list[Counter[Hashable]]] = defaultdict(list)
        numbers: dict[Hashable, Number] = {}

        def count(place: Place, scripts: tuple[Script, ...]) -> tuple[Script, ...]:
            found: Counter[Hashable] = Counter()

            def note(test: Hashable, number: Number) -> Number:
                found[test] += 1
                return numbers.setdefault(test, number)

            copies[place].append(found)
            return tuple(_swapped(script, place, note) for script in scripts)

        _with_scripts(world, count)
        self.items: list[Threshold] = []
        self._shared: dict[Place, Counter[Hashable]] = {}
        self._numbers: dict[Hashable, int] = {}
        for place, (shared, *others) in copies.items():
            for other in others:
                shared &= other
            self._shared[place] = shared
            for test in shared:
                if self._numbers.setdefault((place[:3], test), len(self.items)) == len(self.items):
                    self.items.append(Threshold(place, numbers[test].value, numbers[test].bounded, test))

    def moved(self, moves: Moves) -> World:
        """Return the world with these thresholds moved."""

        def move(place: Place, scripts: tuple[Script, ...]) -> tuple[Script, ...]:
            left = self._shared[place].copy()

            def swap(test: Hashable, number: Number) -> Number:
                left[test] -= 1
                value = moves.get(self._numbers[place[:3], test]) if left[test] >= 0 else None
                return number if value is None else Number(value, number.bounded)

            return tuple(_swapped(script, place, swap) for script in scripts) if left else scripts

        return _with_scripts(self._world, move) if moves else self._world

    def conditions(self, moves: Moves) -> dict[Place, tuple[str, str]]:
        """Write each condition that the moves change, before and after, as a draft would."""
        write = Decompiler(self._world, every_axis=True).gate
        old, new = _tests_by_place(self._world), _tests_by_place(self.moved(moves))
        written = {}
        for place in dict.fromkeys(self.items[number].place for number in sorted(moves)):
            pairs = dict.fromkeys(pair for pair in zip(old[place], new[place], strict=True) if pair[0] != pair[1])
            before, after = ("; ".join(write(pair[side]) or "true" for pair in pairs) for side in (0, 1))
            written[place] = before, after
        return written


class DraftThresholds:
    """The thresholds of a draft: those of each `gate`, `when` and `priority`. A text's tags are left alone."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.items: list[Threshold] = []
        for place, source in _sources_by_place(draft).items():
            for found in _DRAFT_THRESHOLD.finditer(source):
                value, last_word = float(found["number"]), source[: found.start()].split()[-1:]
                self.items.append(Threshold(place, value, abs(value) <= BOUND, (*last_word, found["right"], value)))

    def moved(self, moves: Moves) -> Draft:
        """Return the draft with these thresholds moved, and every other character as it was."""
        numbers = iter(range(len(self.items)))

        def swap(found: re.Match[str]) -> str:
            value = moves.get(next(numbers))
            return found[0] if value is None else found["lead"] + f"{value:.15f}".rstrip("0").rstrip(".")

        return _with_sources(self._draft, lambda _, source: _DRAFT_THRESHOLD.sub(swap, source))

    def conditions(self, moves: Moves) -> dict[Place, tuple[str, str]]:
        """Give each condition that the moves change, before and after."""
        old, new = _sources_by_place(self._draft), _sources_by_place(self.moved(moves))
        return {place: (old[place], new[place]) for place in old if old[place] != new[place]}


def _with_sources(draft: Draft, change: Callable[[Place, str], str]) -> Draft:
    def choice(old: Choice, scene: str, name: str) -> Choice:
        gate = change(Place("gate", scene, name), old.gate)
        outcomes = (
            replace(each, when=change(Place("when", scene, name, f"{name}_r{n}"), each.when))
            for n, each in enumerate(old.outcomes)
        )
        return replace(old, gate=gate, outcomes=tuple(outcomes))

    def scene(old: Scene) -> Scene:
        gate = change(Place("gate", old.id), old.gate)
        choices = (choice(each, old.id, f"{old.id}_o{n}") for n, each in enumerate(old.choices))
        priority = change(Place("priority", old.id), old.priority) if isinstance(old.priority, str) else old.priority
        return replace(old, gate=gate, priority=priority, choices=tuple(choices))

    return replace(draft, scenes=tuple(map(scene, draft.scenes)))


def _sources_by_place(draft: Draft) -> dict[Place, str]:
    sources: dict[Place, str] = {}
    _with_sources(draft, sources.setdefault)
    return sources


def _with_scripts(world: World, change: Callable[[Place, tuple[Script, ...]], tuple[Script, ...]]) -> World:
    """Rebuild the scripts that steer play. The copies of a scene, an option or an outcome share their place."""

    def encounter(old: Encounter) -> Encounter:
        scene = scene_of(old.id)
        (gate,) = change(Place("gate", scene), (old.acceptability,))
        (priority,) = change(Place("priority", scene), (old.desirability,))
        options = tuple(option(each, old.id, scene) for each in old.options)
        return replace(old, acceptability=gate, desirability=priority, options=options)

    def option(old: Option, copy: str, scene: str) -> Option:
        def named(own: str) -> str:
            return scene + own.removeprefix(copy) if own.startswith(copy) else own

        visible, performable = change(Place("gate", scene, named(old.id)), (old.visibility, old.performability))
        places = (Place("when", scene, named(old.id), scene_of(named(each.id))) for each in old.reactions)
        reactions = (
            replace(each, desirability=change(place, (each.desirability,))[0])
            for each, place in zip(old.reactions, places, strict=True)
        )
        return replace(old, visibility=visible, performability=performable, reactions=tuple(reactions))

    return replace(world, encounters=tuple(map(encounter, world.encounters)))


def _tests_by_place(world: World) -> dict[Place, list[Script]]:
    """The whole conditions in each place's last copy, which is the one without a variant's condition."""
    tests = {}

    def note(place: Place, scripts: tuple[Script, ...]) -> tuple[Script, ...]:
        if place.kind == "gate":
            tests[place] = [joined(Op.AND, scripts)]
        else:
            compiled = conditions_in(scripts[0]) if place.kind == "when" else None
            tests[place] = _tests_in(scripts[0]) if compiled is None else compiled
        return scripts

    _with_scripts(world, note)
    return tests


def _tests_in(script: Script) -> list[Script]:
    if not isinstance(script, Operation):
        return []
    if script.op in (Op.NOT, *CONNECTIVES, *COMPARISONS):
        return [script]
    return [test for operand in script.operands for test in _tests_in(operand)]


def _swapped(script: Script, place: Place, swap: _Swap) -> Script:
    if place.kind != "when" or not isinstance(script, Operation) or conditions_in(script) is None:
        return _in_comparisons(script, swap)
    if script.op is Op.MEAN:
        return Operation(Op.MEAN, tuple(_in_margins(part, swap) for part in script.operands))
    return _in_margins(script, swap)


def _in_comparisons(script: Script, swap: _Swap) -> Script:
    if not isinstance(script, Operation):
        return script
    operands = [_in_comparisons(operand, swap) for operand in script.operands]
    if script.op in COMPARISONS:
        for side, operand in enumerate(operands):
            if isinstance(operand, Number) and _is_measure(operands[1 - side]):
                operands[side] = swap(script, operand)
    return Operation(script.op, tuple(operands))


def _in_margins(script: Script, swap: _Swap) -> Script:
    """A draft's `when` compiles to margins: the mean of the greater side and the negated lesser one."""
    match script:
        case Operation(op=Op.MIN | Op.MAX):
            return Operation(script.op, tuple(_in_margins(part, swap) for part in script.operands))
        case Operation(op=Op.MEAN, operands=(Number() as bar, value, *rest)) if _is_measure(value):
            return Operation(Op.MEAN, (swap(script, bar), value, *rest))
        case Operation(op=Op.MEAN, operands=(value, Number() as negated, *rest)) if _is_measure(value):
            bar = swap(script, Number(0.0 - negated.written, negated.bounded))
            return Operation(Op.MEAN, (value, Number(0.0 - bar.written, bar.bounded), *rest))
    return script


def _is_measure(script: Script) -> bool:
    """A fact is true or false, so the number that it is compared with is no threshold."""
    return any(isinstance(node, Pointer) and not is_fact(node.cell[1]) for node in walk(script))
