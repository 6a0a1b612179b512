"""Warnings about the editor's rules that only another play of the world can give. A draft needs none of them."""

import numpy as np
from msgspec.structs import replace

from narrative_assets.engine import vm
from narrative_assets.engine.exhaustive import search_states
from narrative_assets.engine.program import Program
from narrative_assets.engine.rehearsal import run_plays
from narrative_assets.engine.survey import Survey
from narrative_assets.storyworld.model import Option, World
from narrative_assets.storyworld.rewrite import with_options, with_scripts
from narrative_assets.storyworld.scripts import Number, Op, Operation, Script, operation

_MINUS_ONE, _ONE = Number(-1.0, False), Number(1.0, False)
_ADDITION_PLAYS = 300
# Addition is blamed only if this share of plays is lost, and it would save at least half of them.
_MANY_LOST = 0.5


def unanswered_options(survey: Survey) -> list[int]:
    """List the options that were chosen, in some play or state of the survey, while no reaction was above -1."""
    program = survey.program
    # Then the first reaction wins, so no other option need be looked at.
    firsts = survey.won[program.machine.options[:, vm.FIRST]].tolist()
    suspects = {
        option.id: number
        for number, (option, first_won) in enumerate(zip(program.options, firsts, strict=True))
        if first_won and not any(isinstance(r.desirability, Number) for r in option.reactions)
    }
    if not suspects:
        return []

    def watched(option: Option) -> Option:
        """A twin of the first reaction, put before it at -1, wins just when none is above that."""
        twin = replace(option.reactions[0], desirability=_MINUS_ONE)
        return replace(option, reactions=(twin, *option.reactions)) if option.id in suspects else option

    other = Program(with_options(program.world, watched))
    table = other.table()
    if survey.complete:
        search_states(other, table, survey.states.states + 1)
    else:
        run_plays(other, table, survey.plays, seed=0)
    twin_won = table.reactions[other.machine.options[:, vm.FIRST], vm.HIT] > 0
    return [number for number in suspects.values() if twin_won[number]]


def lost_with_addition(survey: Survey) -> float | None:
    """Give the share of plays that run out or get stuck if Nudge adds, where that explains why so many do."""
    lost = survey.share("exhausted", "stuck")
    if lost < _MANY_LOST:
        return None
    world: World = survey.program.world
    added = with_scripts(world, _adding)
    if added == world:
        return None
    program = Program(added)
    stops = run_plays(program, program.table(), _ADDITION_PLAYS, seed=0).stops % 4
    still_lost = float(np.isin(stops, (vm.EXHAUSTED, vm.STUCK)).mean())
    saved = float((stops == vm.ENDING).mean()) - survey.share("ending")
    return still_lost if saved >= lost / 2 else None


def _adding(script: Script) -> Script:
    if not isinstance(script, Operation):
        return script
    parts = tuple(map(_adding, script.operands))
    if script.op is Op.NUDGE:
        return operation(Op.CLAMP, Operation(Op.ADD, parts), _MINUS_ONE, _ONE)
    return Operation(script.op, parts)
