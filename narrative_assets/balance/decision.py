"""Finds the thresholds that would turn one decision of one play another way."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import TypeAlias, TypeVar

from narrative_assets.engine import vm
from narrative_assets.engine.program import gate_of
from narrative_assets.engine.reference import State, evaluate
from narrative_assets.storyworld.drafts.logic import conditions_in, joined
from narrative_assets.storyworld.model import Encounter, Option, Reaction
from narrative_assets.storyworld.scripts import COMPARISONS, CONNECTIVES, Op, Operation, Pointer, Script, walk

# New values by the thresholds' numbers, or None if no thresholds can do what was asked.
Plan: TypeAlias = dict[int, float] | None
_Contender = TypeVar("_Contender", Encounter, Reaction)

# Here a threshold is read from the state, as a cell of this character, which no world can have.
OWNER = ""
_RISING = frozenset({Op.ADD, Op.MEAN, Op.MAX, Op.MIN, Op.NUDGE, Op.BLEND, Op.CLAMP})


class Decision:
    """One state of one play, in which conditions can be made to hold or to fail."""

    def __init__(self, state: State, limits: vm.Floats, decimals: int, rng: Random) -> None:
        self.state, self._limits, self._decimals, self._rng = state, limits, decimals, rng
        self.plan: dict[int, float] = {}

    def is_waiting(self, encounter: Encounter) -> bool:
        """Say whether a selection here would consider the encounter."""
        is_active = not self.state.active.isdisjoint(encounter.spools)
        return is_active and ("encounter", encounter.id) not in self.state.occurred

    def select(self, goal: Encounter, candidates: Sequence[Encounter]) -> Plan:
        """Plan for an encounter to be selected: open its gate, and shut those of the rivals that beat it."""
        if not self.is_waiting(goal) or not self._adopt(self.force(goal.acceptability, True)):
            return None
        for rival in self._betters(goal, filter(self.is_waiting, candidates)):
            shut = self.force(rival.acceptability, False)
            if not self._adopt(self._outrank(goal, rival) if shut is None else shut):
                return None
        return self.plan

    def react(self, option: Option, goal: Reaction) -> Plan:
        """Plan for an option to be open, and to lead to this reaction."""
        if not self._adopt(self.force(gate_of(option), True)):
            return None
        self.state.occurred.add(("option", option.id))
        if any(self._betters(goal, option.reactions)):
            self._adopt(self.push(goal.desirability, True))
        for rival in self._betters(goal, option.reactions):
            self._adopt(self.push(rival.desirability, False))
        return None if any(self._betters(goal, option.reactions)) else self.plan

    def force(self, script: Script, truth: bool) -> Plan:
        """Plan for a condition to have this truth."""
        if bool(evaluate(script, self.state)) == truth:
            return {}
        if not isinstance(script, Operation):
            return None
        if script.op is Op.NOT:
            return self.force(script.operands[0], not truth)
        if script.op in CONNECTIVES:
            plans = (self.force(operand, truth) for operand in script.operands)
            return _all_of(plans) if (script.op is Op.AND) == truth else self.any_of(plans)
        return self._cross(script, truth) if script.op in COMPARISONS else None

    def push(self, script: Script, up: bool) -> dict[int, float]:
        """Plan for a desirability to be as high, or as low, as its conditions can make it."""
        if not isinstance(script, Operation):
            return {}
        if (conditions := conditions_in(script)) is not None:
            return self.force(joined(Op.AND, conditions), up) or {}
        operands = script.operands
        if script.op is Op.IF:
            tests, results = operands[:-1:2], (*operands[1::2], operands[-1])
            for n in sorted(range(len(results)), key=lambda n: evaluate(results[n], self.state), reverse=up):
                plans = [self.force(test, place == n) for place, test in enumerate(tests[: n + 1])]
                if (plan := _all_of([*plans, self.push(results[n], up)])) is not None:
                    return plan
            return {}
        return _all_of(self.push(each, up == self._rises_with(script, n)) for n, each in enumerate(operands)) or {}

    def tighten(self, scripts: Iterable[Script]) -> dict[int, float]:
        """Plan for one comparison that has not been moved to be only just as true, or as false, as it is."""
        nodes = (node for script in scripts for node in walk(script) if isinstance(node, Operation))
        plans = (self._cross(node, evaluate(node, self.state)) for node in nodes if node.op in COMPARISONS)
        return self.any_of(plan for plan in plans if plan and plan.keys().isdisjoint(self.plan)) or {}

    def any_of(self, plans: Iterable[Plan]) -> Plan:
        """Choose one of the plans, most often the shortest."""
        rng, now = self._rng, self.state.values

        def length(plan: dict[int, float]) -> float:
            return rng.expovariate(1) * sum(abs(value - now[OWNER, str(n)]) for n, value in plan.items())

        return min((plan for plan in plans if plan is not None), key=length, default=None)

    def _rises_with(self, script: Operation, n: int) -> bool:
        if script.op is Op.MULTIPLY:
            return math.prod(evaluate(each, self.state) for k, each in enumerate(script.operands) if k != n) >= 0
        return script.op in _RISING or (script.op is Op.SUBTRACT and n == 0)

    def _outrank(self, goal: Encounter, rival: Encounter) -> Plan:
        return self.push(goal.desirability, True) | self.push(rival.desirability, False) or None

    def _betters(self, goal: _Contender, contenders: Iterable[_Contender]) -> Iterator[_Contender]:
        wins_ties = True
        for each in contenders:
            wins_ties = wins_ties and each is not goal
            if each is not goal and (not isinstance(each, Encounter) or evaluate(each.acceptability, self.state)):
                lead = evaluate(each.desirability, self.state) - evaluate(goal.desirability, self.state)
                if lead > 0 or (lead == 0 and wins_ties):
                    yield each

    def _adopt(self, plan: Plan) -> bool:
        for number, value in (plan or {}).items():
            self.plan[number] = self.state.values[OWNER, str(number)] = value
        return plan is not None

    def _cross(self, comparison: Operation, truth: bool) -> Plan:
        """Move a comparison's threshold to the nearest round number on the other side of the value."""
        for side, operand in enumerate(comparison.operands):
            negated = isinstance(operand, Operation) and operand.op is Op.NEGATE
            bar = operand.operands[0] if isinstance(operand, Operation) and negated else operand
            if isinstance(bar, Pointer) and bar.cell[0] == OWNER:
                level = evaluate(comparison.operands[1 - side], self.state) * bar.coefficient * (-1 if negated else 1)
                return self._nearest(int(bar.cell[1]), level, lambda: evaluate(comparison, self.state) == truth)
        return None

    def _nearest(self, number: int, level: float, works: Callable[[], bool]) -> Plan:
        values, cell, decimals = self.state.values, (OWNER, str(number)), self._decimals
        now = values[cell]
        near = (round(level + steps * 10.0**-decimals, decimals) for steps in (-1, 0, 1))
        plan = None
        for value in sorted(near, key=lambda each: abs(each - now)):
            values[cell] = value
            if abs(value) <= self._limits[number] and works():
                plan = {number: value}
                break
        values[cell] = now
        return plan


def _all_of(plans: Iterable[Plan]) -> Plan:
    whole: dict[int, float] = {}
    for plan in plans:
        if plan is None:
            return None
        whole |= plan
    return whole
