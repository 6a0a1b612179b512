"""A world that is compiled once, and then played with any values for its thresholds."""

import math
from collections.abc import Callable, Sequence
from copy import copy

import numpy as np
from msgspec.structs import replace

from narrative_assets.balance.thresholds import Moves, Threshold
from narrative_assets.engine import vm
from narrative_assets.engine.outcomes import endings_of
from narrative_assets.engine.program import Program
from narrative_assets.engine.ranges import analyze_ranges
from narrative_assets.storyworld.model import Encounter, Option, Reaction, World
from narrative_assets.storyworld.rewrite import rewritten
from narrative_assets.storyworld.scripts import BOUND, ZERO, Number, Op, Operation, Script, Text, operation

# One more changed number costs as much as moving another this much further.
_CHANGE_COST = 0.1
# How far a threshold of foreign arithmetic, which the editor's bound does not hold, may go.
_UNBOUNDED = 1000.0


class Template:
    """A compiled world in which each threshold is a marker: a number that stands nowhere else.

    Markers survive a draft's compiler, which copies and negates thresholds, and keep equal gates from sharing code.
    """

    def __init__(self, thresholds: Sequence[Threshold], moved: Callable[[Moves], World]) -> None:
        self.thresholds = thresholds
        self.origin = np.array([each.value for each in thresholds], np.float64)
        self.limits = np.array([BOUND if each.bounded else _UNBOUNDED for each in thresholds])
        self._markers = {round(0.7310585 + (n + 1) * 1e-14, 14): n for n in range(len(thresholds))}
        self.world = moved({n: marker for marker, n in self._markers.items()})
        self.program = Program(self.world)
        self.endings = endings_of(self.world)
        constants = self.program.machine.constants
        self._rows = np.flatnonzero(np.isin(np.abs(constants), list(self._markers)))
        self._numbers = np.array([self._markers[abs(each)] for each in constants[self._rows].tolist()], np.intp)
        self._signs = np.sign(constants[self._rows])

    def at(self, values: vm.Floats) -> Program:
        """Return the program with these values for its thresholds."""
        program, constants = copy(self.program), self.program.machine.constants.copy()
        constants[self._rows] = self._signs * values[self._numbers]
        program.machine = program.machine._replace(constants=constants)
        return program

    def moves(self, values: vm.Floats) -> dict[int, float]:
        """Pick the values that differ from the author's."""
        return {n: float(values[n]) + 0.0 for n in np.flatnonzero(values != self.origin).tolist()}

    def cost(self, values: vm.Floats) -> float:
        """Measure a change: how far the thresholds move in all, and a fixed amount for each that does."""
        return float(np.abs(values - self.origin).sum() + _CHANGE_COST * np.count_nonzero(values != self.origin))

    def read_by(self, starts: Sequence[int]) -> list[int]:
        """List the thresholds in the scripts whose code starts at these rows."""
        ends = np.flatnonzero(self.program.machine.code[:, 0] == vm.END)
        wanted = np.searchsorted(ends, [start for start in starts if start != vm.ALWAYS])
        return sorted(set(self._numbers[np.isin(np.searchsorted(ends, self._rows), wanted)].tolist()))

    def filled(self, script_for: Callable[[int, float], Script]) -> World:
        """Return the world with a script in place of each marker, given its threshold's number and its sign."""

        def fill(script: Script) -> Script:
            if isinstance(script, Operation):
                return Operation(script.op, tuple(map(fill, script.operands)))
            if isinstance(script, Number) and abs(script.written) in self._markers:
                return script_for(self._markers[abs(script.written)], math.copysign(1, script.written))
            return script

        return rewritten(self.world, lambda effect: effect, fill)

    def hopeless(self) -> list[str]:
        """List the endings that interval analysis rules out whatever the thresholds are."""

        def anything(number: int, sign: float) -> Script:
            # The analysis cannot decide Equals, and so takes both branches. The operands keep thresholds apart.
            undecided, limit = operation(Op.EQUALS, Number(number), Number(sign)), float(self.limits[number])
            return operation(Op.IF, undecided, Number(-limit, bounded=False), Number(limit, bounded=False))

        # The first selection can depend on thresholds too, so the analysis starts one step before it.
        world, blank = self.filled(anything), Text("")
        onward = Option("", blank, True, True, (Reaction("", blank, ZERO, world.start, ()),))
        before = Encounter("", "", blank, False, ZERO, (), (onward,))
        possible = analyze_ranges(replace(world, encounters=(*world.encounters, before)), "")
        return [name for name, ids in self.endings.items() if possible and possible.encounters.isdisjoint(ids)]
