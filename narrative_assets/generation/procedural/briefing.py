"""What each passage of a plan must say, for a writer other than the grammar."""

from typing import Literal

from msgspec import Struct

from narrative_assets.generation.procedural.plan import PLAYER, Cell, Plan, Test, option_key, result_key
from narrative_assets.generation.procedural.voice import Voice
from narrative_assets.generation.procedural.wording import choice_text, outcome_template, scene_template


class PassageBrief(Struct, frozen=True):
    """`key` is the passage's key for `assemble`. `parent` is that of the passage it answers, or empty for a scene."""

    key: str
    kind: Literal["scene", "choice", "outcome"]
    parent: str
    text: str


def synopsis(plan: Plan) -> str:
    """What holds throughout the story. It leaves out the secret, which only the briefs that may tell it know."""
    config = plan.config
    opening = Voice(plan, lambda: 0.0).say("{arrival} {problem} {cast}").strip()
    people = ", ".join(f"{person.name} ({person.pronoun}, the {person.role})" for person in plan.company.cast)
    return (
        f"A story of {' and '.join(config.themes)}, in the second person and the present tense. "
        f"Its tone is {config.tone}. {opening} The suspect is {plan.company.cast[0].name}. Cast: {people}."
    )


def briefs(plan: Plan) -> tuple[PassageBrief, ...]:
    """A brief for every scene, choice and outcome, each after the one that it answers."""
    voice = Voice(plan, lambda: 0.0)
    found = []
    for node in plan.nodes:
        voice.enter(node)
        text = f"{node.beat.purpose} Convey: {voice.say(scene_template(node))}"
        if node.gate:
            text += f" It happens because {_standing(plan, node.gate, node.gate.above)}."
        found.append(PassageBrief(node.id, "scene", "", text))
        for n, option in enumerate(node.options):
            key = option_key(node, n)
            found.append(PassageBrief(key, "choice", node.id, f"As an imperative: {choice_text(voice, option)}"))
            voice.enter(node)
            tests = option.gate or option.results[0].when
            for m, result in enumerate(option.results):
                text = f"Convey: {voice.say(outcome_template(option, result))}"
                if tests:
                    reasons = (_standing(plan, test, result.favourable) for test in tests)
                    text += f" It goes this way because {(' and ' if result.favourable else ' or ').join(reasons)}."
                if result.changes:
                    text += f" Afterwards {'; '.join(_change(plan, *change) for change in result.changes)}."
                found.append(PassageBrief(result_key(node, n, m), "outcome", key, text))
    return tuple(found)


def _pole(plan: Plan, cell: Cell, high: bool) -> str:
    trait = next(trait for trait in plan.company.traits if trait.axis == cell.axis)
    return trait.high if high else trait.low


def _name(plan: Plan, cell: Cell) -> str:
    return next(person.name for person in plan.company.cast if person.id == cell.holder)


def _standing(plan: Plan, test: Test, passed: bool) -> str:
    high = test.threshold > 0
    pole, shown = _pole(plan, test.cell, high), passed == high
    if test.cell.holder == PLAYER:
        return f"you are {'' if shown else 'not '}known as {pole}"
    return f"{_name(plan, test.cell)} {'thinks' if shown else 'does not think'} you {pole}"


def _change(plan: Plan, cell: Cell, amount: float) -> str:
    pole = _pole(plan, cell, amount > 0)
    return f"you are more {pole}" if cell.holder == PLAYER else f"{_name(plan, cell)} thinks you more {pole}"
