"""Turns conditions into numbers that say how near they are to holding, for a search to climb."""

from collections.abc import Sequence

from narrative_assets.engine.program import gate_of
from narrative_assets.storyworld.model import Encounter, Option, Reaction
from narrative_assets.storyworld.scripts import ZERO, Number, Op, Operation, Script, SpoolStatus, operation

_MET, _UNMET = Number(0.5), Number(-0.5)
# Each And repeats its operands, so margins stop looking inside at this depth.
_DEEPEST = 4


def to_win(option: Option, reaction: Reaction) -> Script:
    """How near the reaction is to being available and the most desirable."""
    rivals = [_softened(other.desirability) for other in option.reactions if other is not reaction]
    lead = operation(Op.SUBTRACT, _softened(reaction.desirability), operation(Op.MAX, Number(-1.0, False), *rivals))
    return _all([_margin(gate_of(option)), lead])


def to_be_candidate(encounter: Encounter) -> Script:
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
