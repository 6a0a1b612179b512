"""Bounds on every value in every play, so that a script which is safe as it stands is left alone.

The engine's analysis lets any nudged value reach ±1. This one counts how many nudges one play can hold.
"""

import math
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import numpy as np

from narrative_assets.engine.ranges import Range, combine
from narrative_assets.storyworld.model import Effect, Encounter, SetProperty, World
from narrative_assets.storyworld.scripts import BOUND, Cell, Number, Op, Operation, Pointer, Script, padded

# A range that grows jumps to the next of these, so that loops settle.
_STOPS = (0.0, BOUND, 1.0, math.inf)
_ROUNDING = 1e-9


def own_nudge(effect: Effect) -> float | None:
    """Return the amount, if the effect nudges its own target by a constant."""
    if isinstance(effect, SetProperty) and isinstance(effect.to, Operation) and effect.to.op is Op.NUDGE:
        value, amount = effect.to.operands
        if value == Pointer(effect.target.cell) and isinstance(amount, Number) and abs(amount.value) < 1:
            return amount.value
    return None


def is_selectable(encounter: Encounter) -> bool:
    """Tell whether selection might ever choose the encounter."""
    return encounter.acceptability is not False and bool(encounter.spools)


class ValueRanges:
    """The range of each cell, which errs only toward too wide."""

    def __init__(self, world: World) -> None:
        self.cells: dict[Cell, Range] = {cell: (value, value) for cell, value in world.initial.items()}
        writes: dict[Cell, set[SetProperty]] = defaultdict(set)
        for effect in (effect for reaction in world.reactions() for effect in reaction.effects):
            if isinstance(effect, SetProperty):
                writes[effect.target.cell].add(effect)
        nudged = []
        for cell, effects in writes.items():
            goals = [_goal(effect) for effect in effects if own_nudge(effect) is None]
            values = [world.initial[cell], *(goal for goal in goals if goal is not None)]
            if None not in goals and max(map(abs, values)) <= 1:
                self.cells[cell] = min(values), max(values)
                nudged.append(cell)
        for cell, (down, up) in zip(nudged, _strongest_pushes(world, nudged), strict=True):
            low, high = self.cells[cell]
            self.cells[cell] = -_pushed(-low, down), _pushed(high, up)
            del writes[cell]
        self._settle([effect for effects in writes.values() for effect in effects])

    def of(self, script: Script) -> Range:
        """Return the range of a script's value. True and false are 1 and 0."""
        if isinstance(script, Operation):
            return combine(script.op, [self.of(operand) for operand in padded(script)])
        if isinstance(script, Pointer):
            return combine(Op.MULTIPLY, [self.cells[script.cell], (script.coefficient,) * 2])
        return (script.value, script.value) if isinstance(script, Number) else (0.0, 1.0)

    def stays_in_bounds(self, effect: SetProperty) -> bool:
        """Tell whether the effect is a nudge of its own target that never gives a value beyond the editor's range."""
        if (amount := own_nudge(effect)) is None:
            return False
        (low, high), (least, most) = self.cells[effect.target.cell], self.of(effect.to)
        return max(low, least) >= -BOUND and min(high, most) <= BOUND if amount else -BOUND <= low <= high <= BOUND

    def _settle(self, effects: list[SetProperty]) -> None:
        before = None
        while before != self.cells:
            before, grown = dict(self.cells), dict(self.cells)
            for effect in effects:
                (low, high), (least, most) = self.of(effect.to), grown[effect.target.cell]
                grown[effect.target.cell] = min(least, low), max(most, high)
            # Widening after the whole pass makes the result independent of the effects' order.
            for cell, (low, high) in grown.items():
                self.cells[cell] = -_widened(-before[cell][0], -low), _widened(before[cell][1], high)


def _goal(effect: SetProperty) -> float | None:
    """The constant that an effect sets, or toward which it blends its target without passing it."""
    to = effect.to
    if isinstance(to, Operation) and to.op is Op.BLEND:
        value, goal, weight = to.operands
        if value == Pointer(effect.target.cell) and isinstance(weight, Number) and abs(weight.value) < 1:
            to = goal
    return to.value if isinstance(to, Number) else None


def _widened(bound: float, value: float) -> float:
    return bound if value <= bound else next(stop for stop in _STOPS if stop >= value)


def _pushed(value: float, strength: float) -> float:
    return min(1.0, 1 - (1 - value) * math.exp(-strength) + _ROUNDING) if strength else value


def _strongest_pushes(world: World, cells: list[Cell]) -> list[list[float]]:
    """For each cell, down and up: the most that one play can sum of -log(1 - |amount|).

    A play is a series of chains of links. Each begins at another encounter, and all but the last end in a selection.
    """
    rows = {cell: row for row, cell in enumerate(cells)}
    nothing = np.zeros((len(cells), 2))
    steps: dict[str, list[tuple[np.ndarray, str | None]]] = {encounter.id: [] for encounter in world.encounters}
    for encounter in world.encounters:
        for reaction in (reaction for option in encounter.options for reaction in option.reactions):
            push = nothing.copy()
            for effect in reaction.effects:
                if (amount := own_nudge(effect)) and isinstance(effect, SetProperty) and effect.target.cell in rows:
                    push[rows[effect.target.cell], int(amount > 0)] -= math.log1p(-abs(amount))
            steps[encounter.id].append((push, reaction.consequence))
    try:
        order = list(
            TopologicalSorter({name: [to for _, to in out if to] for name, out in steps.items()}).static_order()
        )
    except CycleError:
        total = np.where(sum((push for out in steps.values() for push, _ in out), nothing) > 0, math.inf, 0.0)
    else:
        last: dict[str | None, np.ndarray] = {None: nothing}
        returning: dict[str | None, np.ndarray] = {None: nothing}
        for name in order:
            last[name] = np.max([nothing, *(push + last[to] for push, to in steps[name])], axis=0)
            if back := [push + returning[to] for push, to in steps[name] if to in returning]:
                returning[name] = np.max(back, axis=0)
        heads = [e.id for e in world.encounters if is_selectable(e) or e.id == world.start]
        total = sum((returning.get(name, nothing) for name in heads), nothing)
        total = total + np.max([nothing, *(last[name] - returning.get(name, nothing) for name in heads)], axis=0)
    strengths: list[list[float]] = total.tolist()
    return strengths
