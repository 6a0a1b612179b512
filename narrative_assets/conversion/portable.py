"""Rewrites the nodes on which the editor and its exported page disagree, with nodes on which they agree.

The result may hold foreign arithmetic, which lowering then removes.
"""

from collections.abc import Iterator
from functools import cache, reduce
from itertools import pairwise

from msgspec.structs import replace

from narrative_assets.conversion.branches import chosen, compared, opposite
from narrative_assets.conversion.building import all_of, any_of, exactly, negation, too_large
from narrative_assets.conversion.declarations import unused_name
from narrative_assets.conversion.texts import MOST_VARIANTS, variants_of
from narrative_assets.conversion.value_ranges import ValueRanges, is_selectable
from narrative_assets.storyworld.diagnostics import Findings, Location
from narrative_assets.storyworld.model import Effect, Encounter, Option, Reaction, SetProperty, SetSpool, World
from narrative_assets.storyworld.script_reader import kind_of
from narrative_assets.storyworld.scripts import (
    BOUND,
    COMPARISONS,
    ZERO,
    Cell,
    Event,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    SpoolStatus,
    Text,
    operation,
    walk,
)
from narrative_assets.storyworld.vocabulary import BOOLEAN, NUMBER

_YES, _NO = Number(0.5), Number(-0.5)
_MOST_EQUALITIES = 2000
_DISPUTED = frozenset({Op.IF, Op.EQUALS, Op.DESIDERATUM, Op.CONCATENATE, Op.NUDGE})


def portable(world: World, ranges: ValueRanges, findings: Findings, exact_blends: bool) -> World:
    """Rewrite a world so that the page plays it as the editor does, and report each script that has to stay.

    With `exact_blends`, each Blend gets a form that the two also round alike.
    """
    rewriter = _Rewriter(world, ranges, exact_blends)
    while True:
        # A script may ask for a mark that an earlier reaction has to set.
        marks = len(rewriter.marks)
        rewriter.left = []
        encounters = tuple(rewriter.encounter(each, ("encounters", n)) for n, each in enumerate(world.encounters))
        if len(rewriter.marks) == marks:
            break
    for at, message in rewriter.left:
        findings.add("editor-disagrees", at, message)
    active = {("spool", spool.id) for spool in world.spools if spool.starts_active}
    initial = {cell: (_YES if key in active else _NO).value for key, cell in rewriter.marks.items()}
    return replace(world, encounters=encounters, initial=world.initial | initial)


class _TooLarge(Exception):
    """The rewriting of a script has grown past what is worth finishing."""


class _Rewriter:
    """`marks` holds the new properties that mirror an event or a spool, by its kind and id."""

    def __init__(self, world: World, ranges: ValueRanges, exact_blends: bool) -> None:
        self._ranges, self._exact_blends = ranges, exact_blends
        self.marks: dict[tuple[str, str], Cell] = {}
        self.left: list[tuple[Location, str]] = []
        self._holder = world.characters[0].id if world.characters else "narrator"
        self._taken = {*(each.id for each in world.properties), *(cell[1] for cell in world.initial)}
        self._onward: dict[str | None, set[str | None]] = {
            e.id: {reaction.consequence for option in e.options for reaction in option.reactions}
            for e in world.encounters
        }
        self._linked = set[str | None]().union(*self._onward.values())
        self._onward[None] = {e.id for e in world.encounters if is_selectable(e)}
        self._may_repeat = cache(self._find_repeat)
        self._equalities = 0
        self._present: list[tuple[str, str]] = []  # the encounter, option and reaction whose script this is

    def encounter(self, old: Encounter, at: Location) -> Encounter:
        """Rewrite an encounter and all that it holds."""
        self._present = []
        acceptability = self._script(old.acceptability, (at, "acceptability_script"))
        desirability = self._script(old.desirability, (at, "desirability_script"))
        self._text(old.text, at)
        options = tuple(self._option(each, old.id, (at, "options", n)) for n, each in enumerate(old.options))
        return replace(old, acceptability=acceptability, desirability=desirability, options=options)

    def _option(self, old: Option, home: str, at: Location) -> Option:
        self._present = [("encounter", home)]
        visibility = self._script(old.visibility, (at, "visibility_script"))
        performability = self._script(old.performability, (at, "performability_script"))
        self._text(old.text, at)
        reactions = tuple(self._reaction(r, home, old.id, (at, "reactions", n)) for n, r in enumerate(old.reactions))
        return Option(old.id, old.text, visibility, performability, reactions)

    def _reaction(self, old: Reaction, home: str, option: str, at: Location) -> Reaction:
        self._present = [("encounter", home), ("option", option)]
        desirability = self._script(old.desirability, (at, "desirability_script"))
        self._text(old.text, at)
        self._present.append(("reaction", old.id))
        effects: list[Effect] = []
        for effect in old.effects:
            effects += list(self._effect(effect, (at, "after_effects", len(effects), "to")))
        effects += [SetProperty(Pointer(self.marks[key]), _YES) for key in self._present if key in self.marks]
        return replace(old, desirability=desirability, effects=tuple(effects))

    def _effect(self, old: Effect, at: Location) -> Iterator[Effect]:
        if isinstance(old, SetProperty):
            # The editor ignores the target's coefficient, and the page multiplies by it.
            to = old.to if self._ranges.stays_in_bounds(old) else self._script(old.to, at)
            yield SetProperty(Pointer(old.target.cell), to)
        elif (cell := self.marks.get(("spool", old.spool))) is None:
            yield SetSpool(old.spool, self._script(old.to, at))
        else:
            yield SetProperty(Pointer(cell), self._script(operation(Op.IF, old.to, _YES, _NO), at))
            yield SetSpool(old.spool, old.to if isinstance(old.to, bool) else operation(Op.GT, Pointer(cell), ZERO))

    def _text(self, text: Script, at: Location) -> None:
        if not isinstance(text, Text):
            message = f"this text has over {MOST_VARIANTS} variants, or its copies would be too large, so it stays"
            self.left.append(((at, "text_script"), f"{message}: it crashes the editor's Save and breaks the page"))

    def _script(self, old: Script, at: Location) -> Script:
        self._equalities = 0
        try:
            new = self._value(old)
        except _TooLarge:
            new = None
        if new is not None and (new is old or not too_large(new)):
            return new
        nodes = {node.op.value for node in walk(old) if isinstance(node, Operation) and node.op in _DISPUTED}
        what = " and ".join(sorted(nodes)) or "parts"
        self.left.append((at, f"this script is too large to rewrite, and the page may misplay its {what}"))
        return old

    def _value(self, old: Script) -> Script:
        """The same value, in nodes that both agree on. It is the same object if nothing had to change."""
        if isinstance(old, SpoolStatus):
            return negation(SpoolStatus(old.spool)) if old.negated else old
        if isinstance(old, Event):
            # The page knows only the choice made at the latest visit, and learns it after the reaction's effects.
            key = old.named()[-1]
            if old.option is None or not (key in self._present or self._may_repeat(old.encounter)):
                return old
            return not old.negated if key in self._present else operation(Op.GT, self._side(old), ZERO)
        if not isinstance(old, Operation):
            return old
        if old.op is Op.EQUALS:
            return self._value(self._equality(old))
        if old.op is Op.IF:
            tests, values = old.operands[:-1:2], [self._value(x) for x in (*old.operands[1::2], old.operands[-1])]
            if kind_of(old) is NUMBER:
                return chosen([self._side(test) for test in tests], values)
            return _first_of([self._value(test) for test in tests], values)
        parts = [self._value(operand) for operand in old.operands]
        if old.op is Op.DESIDERATUM:
            nearness = operation(Op.SUBTRACT, Number(BOUND), operation(Op.DISTANCE, *parts))
            return operation(Op.MAX, nearness, Number(-BOUND))
        if old.op is Op.NUDGE and max(map(abs, self._ranges.of(old))) > BOUND:
            return _unclamped_nudge(*parts)
        if old.op is Op.BLEND and self._exact_blends and parts[0] != ZERO:
            step = operation(Op.BLEND, ZERO, operation(Op.SUBTRACT, parts[1], parts[0]), parts[2])
            return operation(Op.ADD, parts[0], step)
        return old if all(a is b for a, b in zip(parts, old.operands, strict=True)) else operation(old.op, *parts)

    def _side(self, test: Script) -> Script:
        """A number that is at least 1 where the condition holds, and at most -1 elsewhere."""
        if isinstance(test, Event | SpoolStatus):
            key = test.named()[-1] if isinstance(test, Event) else ("spool", test.spool)
            if key in self._present:
                return self._side(not test.negated)
            return Pointer(self._mark(key), -2.0 if test.negated else 2.0)
        if not isinstance(test, Operation):
            return exactly(1 if test else -1)
        if test.op is Op.EQUALS:
            return self._side(self._equality(test))
        if test.op in COMPARISONS:
            return compared(test.op, *map(self._value, test.operands))
        sides = [self._side(operand) for operand in test.operands]
        if test.op is Op.IF:
            return chosen(sides[:-1:2], [*sides[1::2], sides[-1]])
        if test.op is Op.NOT:
            return opposite(sides[0])
        return sides[0] if len(sides) == 1 else operation(Op.MIN if test.op is Op.AND else Op.MAX, *sides)

    def _equality(self, old: Operation) -> Script:
        """Its operands are then there twice, so nesting doubles the work at each level."""
        self._equalities += 1
        if self._equalities > _MOST_EQUALITIES:
            raise _TooLarge
        return _as_logic(old)

    def _mark(self, key: tuple[str, str]) -> Cell:
        if key not in self.marks:
            name = unused_name(f"{'Active' if key[0] == 'spool' else 'Occurred'}_{key[1]}", self._taken)
            self._taken.add(name)
            self.marks[key] = (self._holder, name)
        return self.marks[key]

    def _find_repeat(self, name: str | None) -> bool:
        """Only a link shows an encounter again, so some path from it must end in one that leads back."""
        reached, pending = {name}, [name] if name in self._linked else []
        while pending:
            onward = self._onward[here := pending.pop()]
            if here is not None and name in onward:
                return True
            pending += onward - reached
            reached |= onward
        return False


def _first_of(tests: list[Script], values: list[Script]) -> Script:
    def either(otherwise: Script, branch: tuple[Script, Script]) -> Script:
        return any_of(all_of(*branch), all_of(negation(branch[0]), otherwise))

    return reduce(either, reversed(list(zip(tests, values, strict=False))), values[-1])


def _as_logic(old: Operation) -> Script:
    """Equals, as comparisons and logic."""
    if kind_of(old.operands[0]) is NUMBER:
        return all_of(*(operation(op, a, b) for a, b in pairwise(old.operands) for op in (Op.GTE, Op.LTE)))
    if kind_of(old.operands[0]) is BOOLEAN:
        return any_of(all_of(*old.operands), negation(any_of(*old.operands)))
    listed = [variants_of(operand) or [] for operand in old.operands]
    if not all(listed):
        raise _TooLarge
    tests = [{text: test for test, text in variants} for variants in listed]
    return any_of(*(all_of(*(each.get(text, False) for each in tests)) for text in tests[0]))


def _unclamped_nudge(value: Script, amount: Script) -> Script:
    """The sum that the editor computes, which the page does not clamp."""
    if isinstance(amount, Number):
        return operation(Op.ADD, operation(Op.MULTIPLY, value, exactly(1 - abs(amount.value))), amount)
    # Doubling 1 - |d| and subtracting 1 never rounds, so this Blend is exactly the product.
    share = operation(Op.SUBTRACT, exactly(1), operation(Op.ABS, amount))
    weight = operation(Op.SUBTRACT, operation(Op.MULTIPLY, share, exactly(2)), exactly(1))
    return operation(Op.ADD, operation(Op.BLEND, ZERO, value, weight), amount)
