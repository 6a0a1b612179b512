"""The rules of play in plain Python: the reference for the compiled engine, and the benchmark's baseline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add, sub
from typing import Any

from narrative_assets.storyworld.model import Encounter, Option, Reaction, SetProperty, World
from narrative_assets.storyworld.scripts import (
    BOUND,
    Cell,
    Event,
    Number,
    Op,
    Pointer,
    Script,
    SpoolStatus,
    Text,
    clamp,
    padded,
)


@dataclass
class State:
    """All that a script can see. `occurred` holds pairs such as ("option", id)."""

    values: dict[Cell, float]
    active: set[str]
    occurred: set[tuple[str, str]]


def _if_then(*operands: Any) -> Any:
    return next((then for test, then in zip(operands[::2], operands[1::2], strict=False) if test), operands[-1])


# Sums run left to right, as the compiled engine's do; `sum` compensates for rounding from Python 3.12 on.
_OPERATORS: Mapping[Op, Any] = {
    Op.NUDGE: lambda x, d: x * (1 - abs(d)) + d,
    Op.BLEND: lambda a, b, w: a + (b - a) * ((w + 1) / 2),
    Op.DESIDERATUM: lambda a, b: clamp(BOUND - abs(a - b)),
    Op.MEAN: lambda *xs: reduce(add, xs) / len(xs),
    Op.MAX: max,
    Op.MIN: min,
    Op.ABS: abs,
    Op.NEGATE: lambda x: -x,
    Op.NOT: lambda x: not x,
    Op.GT: lambda a, b: a > b,
    Op.GTE: lambda a, b: a >= b,
    Op.LT: lambda a, b: a < b,
    Op.LTE: lambda a, b: a <= b,
    Op.AND: lambda *xs: all(xs),
    Op.OR: lambda *xs: any(xs),
    Op.IF: _if_then,
    Op.EQUALS: lambda first, *rest: all(x == first for x in rest),
    Op.CONCATENATE: lambda *xs: "".join(xs),
    Op.ADD: lambda *xs: reduce(add, xs),
    Op.SUBTRACT: lambda *xs: reduce(sub, xs),
    Op.MULTIPLY: lambda *xs: math.prod(xs),
    Op.DISTANCE: lambda a, b: abs(a - b),
    Op.CLAMP: lambda x, low, high: max(min(x, high), low),
}


def evaluate(script: Script, state: State) -> Any:
    """Compute a script's value in a state."""
    if isinstance(script, bool):
        return script
    if isinstance(script, Number | Text):
        return script.value
    if isinstance(script, Pointer):
        return script.coefficient * state.values[script.cell]
    if isinstance(script, SpoolStatus):
        return (script.spool in state.active) != script.negated
    if isinstance(script, Event):
        return all(event in state.occurred for event in script.named()) != script.negated
    return _OPERATORS[script.op](*(evaluate(operand, state) for operand in padded(script)))


def initial_state(world: World) -> State:
    """Return the state in which every play begins."""
    return State(dict(world.initial), {spool.id for spool in world.spools if spool.starts_active}, set())


def select(world: World, state: State) -> Encounter | None:
    """Select the most desirable acceptable encounter that is in an active spool and has not occurred."""
    best, highest = None, -1.0
    for spool in world.spools:
        if spool.id not in state.active:
            continue
        for encounter in world.encounters:
            if spool.id not in encounter.spools or ("encounter", encounter.id) in state.occurred:
                continue
            if evaluate(encounter.acceptability, state):
                desirability = evaluate(encounter.desirability, state)
                if desirability > highest:
                    best, highest = encounter, desirability
    return best


class ReferenceGame:
    """A play of a world on the plain Python interpreter."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.state = initial_state(world)
        self._encounters = {encounter.id: encounter for encounter in world.encounters}
        self.encounter = self._show(world.start)

    def open_options(self) -> list[Option]:
        """Return the options that are visible and performable."""
        options = self.encounter.options if self.encounter else ()
        return [o for o in options if evaluate(o.visibility, self.state) and evaluate(o.performability, self.state)]

    def choose(self, option: Option) -> Reaction:
        """Choose an option, apply its most desirable reaction, and move to the next encounter."""
        state = self.state
        state.occurred.add(("option", option.id))
        reaction, highest = option.reactions[0], -1.0
        for candidate in option.reactions:
            desirability = evaluate(candidate.desirability, state)
            if desirability > highest:
                reaction, highest = candidate, desirability
        state.occurred.add(("reaction", reaction.id))
        for effect in reaction.effects:
            value = evaluate(effect.to, state)
            if isinstance(effect, SetProperty):
                state.values[effect.target.cell] = value
            elif value:
                state.active.add(effect.spool)
            else:
                state.active.discard(effect.spool)
        self.encounter = self._show(reaction.consequence)
        return reaction

    def _show(self, name: str | None) -> Encounter | None:
        encounter = select(self.world, self.state) if name is None else self._encounters[name]
        if encounter is not None:
            self.state.occurred.add(("encounter", encounter.id))
        return encounter
