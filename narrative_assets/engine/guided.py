"""A search for what random play is too rare to meet: hill climbing, over a player's preferences, on a gate's margin."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.program import Program, gate_of
from narrative_assets.storyworld.model import Encounter, Option, Reaction
from narrative_assets.storyworld.scripts import ZERO, Number, Op, Operation, Script, SpoolStatus, operation

_PREFERENCES = 1000
_ROUNDS_WITHOUT_NEWS = 2
# A target that would reveal an encounter is worth this many times the plays of one that would not.
_PRIZE = 8
_MET, _UNMET = Number(0.5), Number(-0.5)
# Each And repeats its operands, so margins stop looking inside at this depth.
_DEEPEST = 4


class _Target(NamedTuple):
    """The tally that should rise, and where its margin is taken: at an encounter, or (NONE) at every selection."""

    tally: vm.Ints
    row: int
    column: int
    place: int
    margin: Script
    prize: bool


class _Climber(NamedTuple):
    """The player takes the open option that it prefers most, and tires of one that it has already taken."""

    best: vm.Ints
    trial: vm.Ints
    fatigue: vm.Ints
    best_route: vm.Ints  # encounters
    route: vm.Ints  # options
    arrivals: vm.Ints
    score: vm.Floats  # the best margin, and the length of the route that made it
    known: vm.Ints  # by encounter: whether a route to it has been kept
    encounter_of: vm.Ints  # by option


@vm.inlined
def _attempt(m: vm.Machine, t: vm.Table, c: _Climber, place: int, wanted: int, margin: int) -> tuple[float, int, bool]:
    """One play: its best margin, its length, and whether it showed an encounter for the first time."""
    nearest, turns, news = -np.inf, 0, False
    encounter = vm.begin(m, t, 0)
    while encounter != vm.NONE:
        count = vm.list_open(m, t, encounter, 0)
        margin_here = vm.evaluate(m, t, margin) if encounter == place else -np.inf
        nearest = max(nearest, margin_here)
        if count == 0 or turns == m.turn_limit:
            break
        option = t.open_options[0]
        for n in range(1, count):
            other = t.open_options[n]
            if c.trial[other] - c.fatigue[other] > c.trial[option] - c.fatigue[option]:
                option = other
        for n in range(count if encounter == place else 0):
            # The wanted reaction can win only if its option is taken.
            if (
                m.options[t.open_options[n], vm.FIRST] <= wanted < m.options[t.open_options[n], vm.STOP]
                and margin_here >= 0
            ):
                option = t.open_options[n]
        c.fatigue[option] += _PREFERENCES // 20
        link = m.reactions[vm.react(m, t, option, 0), vm.NEXT]
        encounter = vm.show(m, t, link, 0)
        c.route[turns], c.arrivals[turns] = option, encounter
        turns += 1
        if encounter == vm.NONE:
            continue
        news = news or c.known[encounter] == 0
        if place == vm.NONE and link == vm.NONE:
            lead = vm.evaluate(m, t, m.encounters[wanted, vm.DESIRE]) - vm.evaluate(
                m, t, m.encounters[encounter, vm.DESIRE]
            )
            nearest = max(nearest, vm.evaluate(m, t, margin) + min(lead, 0.0))
    for turn in range(turns):
        c.fatigue[c.route[turn]] = 0
    return nearest, turns, news


@vm.kernel
def _climb(
    m: vm.Machine, t: vm.Table, c: _Climber, tally: vm.Ints, goal: tuple[int, int, int, int], plays: int, seed: int
) -> tuple[int, int, int]:
    """Gives the plays and steps used, and the length of the last play if it showed something new, or else 0."""
    row, column, place, margin = goal
    stream, draws, steps = vm.mix(np.uint64(seed)), 0, 0
    for play in range(plays):
        for option in range(len(c.best)):
            c.trial[option] = c.best[option]
        length = int(c.score[1])
        for _ in range(1 + play % 3 if length else 0):
            # Think again about one of the encounters on the best route.
            changed = c.best_route[vm.draw(stream, draws, length)]
            for option in range(m.encounters[changed, vm.FIRST], m.encounters[changed, vm.STOP]):
                c.trial[option] = vm.draw(stream, draws + 1 + option, _PREFERENCES)
            draws += 1 + len(c.best)
        nearest, turns, news = _attempt(m, t, c, place, row, margin)
        steps += turns
        if nearest >= c.score[0]:
            c.score[0], c.score[1] = nearest, turns
            for option in range(len(c.best)):
                c.best[option] = c.trial[option]
            for turn in range(turns):
                c.best_route[turn] = c.encounter_of[c.route[turn]]
        if news or tally[row, column]:
            return play + 1, steps, turns if news else 0
    return plays, steps, 0


def search_rare(
    program: Program, table: vm.Table, route_to: Callable[[int], list[int]], plays: int, steps: int
) -> dict[int, list[int]]:
    """Try `plays` for each gate, reaction and encounter not met yet, until `steps` are spent.

    `route_to` gives options that lead to an encounter that has been met. Returns such routes for the new ones.
    """
    found: dict[int, list[int]] = {}
    random = np.random.Generator(np.random.PCG64(0))
    known = (table.encounters[:, vm.HIT] > 0).astype(np.int32)
    idle_rounds = 0
    while idle_rounds < _ROUNDS_WITHOUT_NEWS and (
        targets := sorted(_targets(program, table), key=lambda t: not t.prize)
    ):
        idle_rounds += 1
        machine, table, starts = program.with_scripts((target.margin for target in targets), table)
        for target, margin in zip(targets, starts, strict=True):
            if steps <= 0:
                return found
            if target.tally[target.row, target.column]:
                continue
            way_there = [] if target.place == vm.NONE else found.get(target.place) or route_to(target.place)
            climber = _climber(program, way_there, known, random)
            left = plays * _PRIZE if target.prize else plays
            while left > 0 and steps > 0 and not target.tally[target.row, target.column]:
                goal = (target.row, target.column, target.place, margin)
                used, spent, turns = _climb(
                    machine, table, climber, target.tally, goal, left, int(random.integers(2**62))
                )
                left, steps = left - used, steps - spent
                for turn, encounter in enumerate(climber.arrivals[:turns].tolist()):
                    if encounter != vm.NONE and not known[encounter]:
                        known[encounter], idle_rounds = 1, 0
                        found[encounter] = climber.route[: turn + 1].tolist()
    return found


def _climber(program: Program, way_there: list[int], known: vm.Ints, random: np.random.Generator) -> _Climber:
    best = random.integers(_PREFERENCES, size=len(program.options), dtype=np.int32)
    best[way_there] = _PREFERENCES
    routes = np.empty((3, program.machine.turn_limit), np.int32)
    score = np.array([-np.inf, 0.0])
    return _Climber(
        best, best.copy(), np.zeros_like(best), routes[0], routes[1], routes[2], score, known, program.encounter_of
    )


def _targets(program: Program, table: vm.Table) -> Iterator[_Target]:
    """What is missing right next to what has been met."""
    m, shown = program.machine, table.encounters[:, vm.HIT] > 0
    onward = m.reactions[:, vm.NEXT]
    reveals = (onward != vm.NONE) & ~shown[onward]
    for number in np.flatnonzero(table.reactions[:, vm.HIT] == 0).tolist():
        row = int(program.option_of[number])
        place, option = int(program.encounter_of[row]), program.options[row]
        if shown[place] and option.visibility is not False and option.performability is not False:
            margin = _reaction_margin(option, program.reactions[number])
            yield _Target(table.reactions, number, vm.HIT, place, margin, bool(reveals[number]))
    if table.reactions[onward == vm.NONE, vm.HIT].any():
        for number in sorted(set(m.candidates[:, 1].tolist())):
            if not shown[number]:
                margin = _encounter_margin(program.encounters[number])
                yield _Target(table.encounters, number, vm.HIT, vm.NONE, margin, True)


def _reaction_margin(option: Option, reaction: Reaction) -> Script:
    """Build a script for how near the reaction is to being available and the most desirable."""
    rivals = [_softened(other.desirability) for other in option.reactions if other is not reaction]
    lead = operation(Op.SUBTRACT, _softened(reaction.desirability), operation(Op.MAX, Number(-1.0, False), *rivals))
    return _all([_margin(gate_of(option)), lead])


def _encounter_margin(encounter: Encounter) -> Script:
    """Build a script for how near the encounter is to being acceptable in an active spool."""
    active = Operation(Op.OR, tuple(SpoolStatus(spool) for spool in encounter.spools))
    return _all([_margin(encounter.acceptability), _margin(active)])


def _all(margins: Sequence[Script]) -> Script:
    """The least margin, plus every shortfall, so that progress on any of the conditions shows."""
    return operation(
        Op.ADD, operation(Op.MIN, _MET, *margins), *(operation(Op.MIN, margin, ZERO) for margin in margins)
    )


def _margin(condition: Script, depth: int = 0) -> Script:
    if isinstance(condition, Operation) and depth < _DEEPEST:
        op, operands = condition.op, condition.operands
        if op in (Op.GT, Op.GTE):
            return Operation(Op.SUBTRACT, operands)
        if op in (Op.LT, Op.LTE):
            return Operation(Op.SUBTRACT, operands[::-1])
        if op is Op.NOT:
            return operation(Op.NEGATE, _margin(operands[0], depth))
        if op in (Op.AND, Op.OR):
            margins = [_margin(operand, depth + 1) for operand in operands]
            return _all(margins) if op is Op.AND else operation(Op.MAX, margins[0], *margins)
    return operation(Op.IF, condition, _MET, _UNMET)


def _softened(script: Script) -> Script:
    """Gives a slope to the steps that conditions make in a desirability."""
    if not isinstance(script, Operation):
        return script
    if script.op is not Op.IF:
        return Operation(script.op, tuple(map(_softened, script.operands)))
    test, then, otherwise = script.operands[0], script.operands[1], script.operands[-1]
    if isinstance(then, Number) and isinstance(otherwise, Number):
        slope = Number(0.1 if then.value > otherwise.value else -0.1)
        return operation(Op.ADD, script, operation(Op.MULTIPLY, _margin(test), slope))
    return script
