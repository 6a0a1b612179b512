"""An outline is a world with one encounter for each scene of its draft, and a named start.

A reaction's `desirability` is its `when`: a condition, or a number where the highest wins. A text is a script whose
tests mean what they do in a draft.
"""

from msgspec.structs import replace

from narrative_assets.engine.program import gate_of
from narrative_assets.storyworld.drafts.logic import before, substituted
from narrative_assets.storyworld.drafts.steps import step_conditions
from narrative_assets.storyworld.model import Encounter, Option, World
from narrative_assets.storyworld.scripts import Event, Op, Operation, Script, walk

# A `when` must win a strict comparison by a margin, which a sum's rounding can fall inside.
_INEXACT = frozenset({Op.NOT, Op.GT, Op.LT, Op.IF, Op.EQUALS})


def as_written(world: World) -> World:
    """Make the outline in which each encounter is a scene of its own."""
    return replace(world, encounters=tuple(map(_scene, world.encounters)))


def _scene(encounter: Encounter) -> Encounter:
    # In a draft, a scene's own text has not yet seen it.
    text = substituted(encounter.text, Event(encounter.id), True)
    text = substituted(text, Event(encounter.id, negated=True), False)
    return replace(encounter, text=text, options=tuple(map(_choice, encounter.options)))


def _choice(option: Option) -> Option:
    # An outcome's text is chosen before its effects apply, and a reaction's after.
    reactions = (
        replace(each, desirability=when, text=before(each.effects, each.text))
        for each, when in zip(option.reactions, _whens(option), strict=True)
    )
    return Option(option.id, option.text, gate_of(option), True, tuple(reactions))


def _whens(option: Option) -> list[Script]:
    if len(option.reactions) == 1:
        return [True]
    steps = step_conditions(option)
    if steps and not any(isinstance(n, Operation) and n.op in _INEXACT for step in steps for n in walk(step)):
        return steps
    return [reaction.desirability for reaction in option.reactions]
