"""Proposes moves by looking at one decision of one play, and finding thresholds that would turn it another way."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import TypeAlias, TypeVar

from narrative_assets.balance.sampler import Turn
from narrative_assets.balance.template import Template
from narrative_assets.engine import vm
from narrative_assets.engine.program import gate_of
from narrative_assets.engine.reference import State, evaluate
from narrative_assets.storyworld.drafts.logic import conditions_in, joined
from narrative_assets.storyworld.model import Encounter, Option, Reaction, SetSpool
from narrative_assets.storyworld.scripts import COMPARISONS, CONNECTIVES, Op, Operation, Pointer, Script

# New values by the thresholds' numbers, or None if no thresholds can do what was asked.
Plan: TypeAlias = dict[int, float] | None
_Contender = TypeVar("_Contender", Encounter, Reaction)

# Here a threshold is read from the state, as a cell of this character, which no world can have.
_OWNER = ""
_RISING = frozenset({Op.ADD, Op.MEAN, Op.MAX, Op.MIN, Op.NUDGE, Op.BLEND, Op.CLAMP})
_FURTHEST_BACK = 6


class Proposer:
    """Makes plans for one world. New values have `decimals` decimals."""

    def __init__(self, template: Template, rng: Random) -> None:
        self.template, self.rng, self.decimals = template, rng, 2
        self.world = world = template.filled(lambda number, sign: Pointer((_OWNER, str(number)), sign))
        self.reactions = list(world.reactions())
        self.options = [option for option in world.options() for _ in option.reactions]  # by reaction
        self.candidates = [e for spool in world.spools for e in world.encounters if spool.id in e.spools]
        self._cells = [(_OWNER, str(number)) for number in range(len(template.origin))]
        # By encounter: the reactions that link to it, and those that activate one of its spools.
        self._links: dict[str | None, list[int]] = defaultdict(list)
        self._openers: dict[str, list[int]] = defaultdict(list)
        for n, reaction in enumerate(self.reactions):
            self._links[reaction.consequence].append(n)
            for effect in reaction.effects:
                if isinstance(effect, SetSpool) and effect.to is not False:
                    self._openers[effect.spool].append(n)
        program = template.program
        self._homes: list[int] = program.encounter_of[program.option_of].tolist()  # by reaction

    def toward(self, number: int, turns: Sequence[Turn], values: vm.Floats) -> Plan:
        """Plan for this play to show an encounter, or else one that leads to it."""
        for _ in range(_FURTHEST_BACK):
            goal = self.world.encounters[number]
            spools = [self.template.program.flag_slots["spool", spool] for spool in goal.spools]
            chances: list[tuple[Turn, int | None]] = [
                (turn, link) for turn in turns for link in self._links[goal.id] if self._homes[link] == turn.encounter
            ]
            if goal.acceptability is not False:
                chances += [(turn, None) for turn in turns if self._selects(turn) and turn.after[spools].any()]
            if chances:
                turn, link = chances[-1] if self.rng.random() < 0.4 else self.rng.choice(chances)
                if link is None:
                    return self._decision(turn.after, values).select(goal, self.candidates)
                return self._decision(turn.before, values).react(self.options[link], self.reactions[link])
            leads = self._links[goal.id] or [n for spool in goal.spools for n in self._openers[spool]]
            if not leads:
                break
            number = self._homes[self.rng.choice(leads)]
        return None

    def onward(self, turns: Sequence[Turn], values: vm.Floats) -> Plan:
        """Plan for a play that is stuck or exhausted to go on."""
        last = turns[-1]
        if last.reaction == vm.NONE:
            decision = self._decision(last.before, values)
            gates = [gate_of(option) for option in self.world.encounters[last.encounter].options]
        else:
            decision = self._decision(last.after, values)
            gates = [each.acceptability for each in self.candidates if decision.is_waiting(each)]
        return decision.any_of(decision.force(gate, True) for gate in gates)

    def aside(self, turns: Sequence[Turn], values: vm.Floats) -> Plan:
        """Plan for one decision of this play, most often a late one, to go any other way."""
        made = [turn for turn in turns if turn.reaction != vm.NONE]
        if not made:
            return None
        turn = made[-1] if self.rng.random() < 0.5 else self.rng.choice(made)
        at_choice = self._decision(turn.before, values)
        tries: list[tuple[_Decision, Script, bool]] = [
            (at_choice, gate_of(option), True) for option in self.world.encounters[turn.encounter].options
        ]
        tries += [(at_choice, each.desirability, False) for each in self.options[turn.reaction].reactions]
        if self._selects(turn):
            at_selection = self._decision(turn.after, values)
            for each in filter(at_selection.is_waiting, self.candidates):
                tries += [(at_selection, each.acceptability, True), (at_selection, each.desirability, False)]
        self.rng.shuffle(tries)
        for decision, script, is_gate in tries:
            if is_gate:
                plan = decision.force(script, not evaluate(script, decision.state))
            else:
                plan = decision.push(script, self.rng.random() < 0.5)
            if plan:
                return plan
        return None

    def _selects(self, turn: Turn) -> bool:
        return turn.reaction != vm.NONE and self.reactions[turn.reaction].consequence is None

    def _decision(self, slots: vm.Floats, values: vm.Floats) -> "_Decision":
        state = self.template.program.starting_at(vm.NONE, slots).initial_state()
        state.values.update(zip(self._cells, values.tolist(), strict=True))
        return _Decision(self, state)


class _Decision:
    """One state of one play, in which conditions can be made to hold or to fail."""

    def __init__(self, proposer: Proposer, state: State) -> None:
        self.proposer, self.state = proposer, state
        self.plan: dict[int, float] = {}

    def is_waiting(self, encounter: Encounter) -> bool:
        is_active = not self.state.active.isdisjoint(encounter.spools)
        return is_active and ("encounter", encounter.id) not in self.state.occurred

    def select(self, goal: Encounter, candidates: Sequence[Encounter]) -> Plan:
        if not self.is_waiting(goal) or not self._adopt(self.force(goal.acceptability, True)):
            return None
        for rival in self._betters(goal, filter(self.is_waiting, candidates)):
            shut = self.force(rival.acceptability, False)
            if not self._adopt(self._outrank(goal, rival) if shut is None else shut):
                return None
        return self.plan

    def react(self, option: Option, goal: Reaction) -> Plan:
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

    def any_of(self, plans: Iterable[Plan]) -> Plan:
        """Choose one of the plans, most often the shortest."""
        rng, now = self.proposer.rng, self.state.values

        def length(plan: dict[int, float]) -> float:
            return rng.expovariate(1) * sum(abs(value - now[_OWNER, str(n)]) for n, value in plan.items())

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
            self.plan[number] = self.state.values[_OWNER, str(number)] = value
        return plan is not None

    def _cross(self, comparison: Operation, truth: bool) -> Plan:
        """Move a comparison's threshold to the nearest round number on the other side of the value."""
        for side, operand in enumerate(comparison.operands):
            negated = isinstance(operand, Operation) and operand.op is Op.NEGATE
            bar = operand.operands[0] if isinstance(operand, Operation) and negated else operand
            if isinstance(bar, Pointer) and bar.cell[0] == _OWNER:
                level = evaluate(comparison.operands[1 - side], self.state) * bar.coefficient * (-1 if negated else 1)
                return self._nearest(int(bar.cell[1]), level, lambda: evaluate(comparison, self.state) == truth)
        return None

    def _nearest(self, number: int, level: float, works: Callable[[], bool]) -> Plan:
        values, cell, decimals = self.state.values, (_OWNER, str(number)), self.proposer.decimals
        now = values[cell]
        near = (round(level + steps * 10.0**-decimals, decimals) for steps in (-1, 0, 1))
        plan = None
        for value in sorted(near, key=lambda each: abs(each - now)):
            values[cell] = value
            if abs(value) <= self.proposer.template.limits[number] and works():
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
