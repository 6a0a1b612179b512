"""Proves things impossible without playing, by following the range of every value instead of the value.

The ranges only ever err toward too wide, so whatever they rule out can happen in no play.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import TypeAlias

from narrative_assets.engine.program import gate_of
from narrative_assets.engine.reference import State, initial_state
from narrative_assets.storyworld.model import Encounter, Option, Reaction, SetProperty, World
from narrative_assets.storyworld.scripts import (
    BOUND,
    Cell,
    Event,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    SpoolStatus,
    Text,
    clamp,
    padded,
)

Range: TypeAlias = tuple[float, float]  # True and false are 1 and 0.

_ANY: Range = (-math.inf, math.inf)
_EITHER: Range = (0.0, 1.0)
# A range that grows jumps to the next of these, so that loops settle.
_STOPS = (0.0, BOUND, 1 + 1e-9, math.inf)
_MOST_PASSES = 40


@dataclass
class Possible:
    """The ids of all that is not ruled out. `acceptable` holds encounters whose gate may open."""

    encounters: set[str] = field(default_factory=set)
    acceptable: set[str] = field(default_factory=set)
    options: set[str] = field(default_factory=set)
    reactions: set[str] = field(default_factory=set)


def analyze_ranges(world: World, start: str, state: State | None = None) -> Possible | None:
    """Find what interval analysis cannot rule out from this encounter on, in the first state unless one is given.

    Returns None, proving nothing, if it does not settle soon.
    """
    analysis = _Analysis(world, start, state or initial_state(world))
    for _ in range(_MOST_PASSES):
        if not analysis.grow():
            return analysis.possible
    return None


class _Analysis:
    def __init__(self, world: World, start: str, state: State) -> None:
        self.world, self.past = world, state.occurred
        self.by_id = {encounter.id: encounter for encounter in world.encounters}
        self.possible = Possible(encounters={start})
        self.values: dict[Cell, Range] = {cell: (value, value) for cell, value in state.values.items()}
        self.spools: dict[str, Range] = {s.id: (float(s.id in state.active),) * 2 for s in world.spools}
        self.selects = False

    def grow(self) -> bool:
        """One pass over all that is possible so far. Says whether anything changed."""
        possible = self.possible
        before = (dict(self.values), dict(self.spools), len(possible.encounters), len(possible.reactions))
        pending = [encounter for encounter in self.world.encounters if encounter.id in possible.encounters]
        while pending:
            for option in pending.pop().options:
                for reaction in self._contenders(option):
                    self._apply(reaction)
                    if reaction.consequence is None:
                        self.selects = True
                    elif reaction.consequence not in possible.encounters:
                        possible.encounters.add(reaction.consequence)
                        pending.append(self.by_id[reaction.consequence])
        for encounter in self.world.encounters:
            if self.range(encounter.acceptability)[1]:
                possible.acceptable.add(encounter.id)
                if self._selectable(encounter):
                    possible.encounters.add(encounter.id)
        return before != (self.values, self.spools, len(possible.encounters), len(possible.reactions))

    def _selectable(self, encounter: Encounter) -> bool:
        in_play = self.selects and any(self.spools[spool][1] for spool in encounter.spools)
        return in_play and ("encounter", encounter.id) not in self.past and self.range(encounter.desirability)[1] > -1

    def _contenders(self, option: Option) -> list[Reaction]:
        if not self.range(gate_of(option))[1]:
            return []
        self.possible.options.add(option.id)
        ranges = [self.range(reaction.desirability) for reaction in option.reactions]
        floor = max(low for low, _ in ranges)
        contenders: list[Reaction] = []
        to_beat = -1.0
        for index, (reaction, (low, high)) in enumerate(zip(option.reactions, ranges, strict=True)):
            earlier_twin = any(other.desirability == reaction.desirability for other in contenders)
            if (high > to_beat and high >= floor and not earlier_twin) or (index == 0 and floor <= -1):
                contenders.append(reaction)
            to_beat = max(to_beat, low)
        self.possible.reactions.update(reaction.id for reaction in contenders)
        return contenders

    def _apply(self, reaction: Reaction) -> None:
        for effect in reaction.effects:
            low, high = self.range(effect.to)
            if isinstance(effect, SetProperty):
                least, most = self.values[effect.target.cell]
                self.values[effect.target.cell] = (-_widened(-least, -low), _widened(most, high))
            else:
                self.spools[effect.spool] = _hull((*self.spools[effect.spool], low, high))

    def range(self, script: Script) -> Range:
        if isinstance(script, Operation):
            return combine(script.op, [self.range(operand) for operand in padded(script)])
        if isinstance(script, Pointer):
            return _hull(script.coefficient * value for value in self.values[script.cell])
        if isinstance(script, Number):
            return script.value, script.value
        if isinstance(script, bool):
            return float(script), float(script)
        if isinstance(script, Text):
            return _ANY
        low, high = self.spools[script.spool] if isinstance(script, SpoolStatus) else self._event(script)
        return (1 - high, 1 - low) if script.negated else (low, high)

    def _event(self, event: Event) -> Range:
        known = {
            "encounter": self.possible.encounters,
            "option": self.possible.options,
            "reaction": self.possible.reactions,
        }
        awaited = [each for each in event.named() if each not in self.past]
        return float(not awaited), float(all(name in known[kind] for kind, name in awaited))


def _widened(bound: float, value: float) -> float:
    return bound if value <= bound else next(stop for stop in _STOPS if stop >= value)


def _hull(values: Iterable[float]) -> Range:
    listed = list(values)
    return _ANY if any(map(math.isnan, listed)) else (min(listed), max(listed))


def _corners(function: Callable[..., float], *ranges: Range) -> Range:
    """Exact for a function that is linear in each argument on either side of 0."""
    points = [(low, 0.0, high) if low < 0 < high else {low, high} for low, high in ranges]
    return _hull(function(*corner) for corner in product(*points))


def _folded(function: Callable[[float, float], float], ranges: list[Range]) -> Range:
    return reduce(lambda a, b: _corners(function, a, b), ranges)


def combine(op: Op, ranges: list[Range]) -> Range:
    """Give the range of an operator's result, from the ranges of its operands."""
    first, last = ranges[0], ranges[-1]
    match op:
        case Op.NUDGE:
            return _corners(lambda x, d: x * (1 - abs(d)) + d, first, last)
        case Op.BLEND:
            return _corners(lambda a, b, w: a + (b - a) * ((w + 1) / 2), *ranges)
        case Op.ADD | Op.MEAN:
            count = len(ranges) if op is Op.MEAN else 1
            return _hull(bound / count for bound in _folded(lambda a, b: a + b, ranges))
        case Op.SUBTRACT:
            return _folded(lambda a, b: a - b, ranges)
        case Op.MULTIPLY:
            return _folded(lambda a, b: a * b, ranges)
        case Op.MAX | Op.OR:
            return _folded(max, ranges)
        case Op.MIN | Op.AND:
            return _folded(min, ranges)
        case Op.CLAMP:
            return _folded(max, [_folded(min, [first, last]), ranges[1]])
        case Op.ABS:
            return _corners(abs, first)
        case Op.DISTANCE:
            return _corners(abs, combine(Op.SUBTRACT, ranges))
        case Op.DESIDERATUM:
            return _hull(clamp(BOUND - distance) for distance in combine(Op.DISTANCE, ranges))
        case Op.NEGATE:
            return -first[1], -first[0]
        case Op.NOT:
            return 1 - first[1], 1 - first[0]
        case Op.GT:
            return float(first[0] > last[1]), float(first[1] > last[0])
        case Op.GTE:
            return float(first[0] >= last[1] and _ANY not in ranges), float(first[1] >= last[0])
        case Op.LT | Op.LTE:
            return combine(Op.GT if op is Op.LT else Op.GTE, [last, first])
        case Op.IF:
            return _branches(ranges)
    return _EITHER


def _branches(ranges: list[Range]) -> Range:
    bounds: list[float] = []
    for (surely, perhaps), then in zip(ranges[::2], ranges[1::2], strict=False):
        if perhaps:
            bounds += then
        if surely:
            return _hull(bounds)
    return _hull([*bounds, *ranges[-1]])
