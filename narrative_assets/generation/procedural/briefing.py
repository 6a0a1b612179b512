"""What each passage of a plan must say, for a writer other than the planner."""

from typing import Literal

from msgspec import Struct

from narrative_assets.generation.procedural.plan import Plan, option_key, result_key, telling_keys


class PassageBrief(Struct, frozen=True):
    """`key` is the passage's key for `assemble`. `parent` is that of the passage it answers, or empty for a scene."""

    key: str
    kind: Literal["scene", "choice", "outcome"]
    parent: str
    text: str


def synopsis(plan: Plan) -> str:
    """Say what holds throughout the story, and nothing that depends on a choice."""
    config = plan.config
    wants = {each: f", who wants {each.wants}" if each.wants else "" for each in plan.people if each.id}
    people = ", ".join(f"{each.name} ({each.pronoun}, the {each.role}{wish})" for each, wish in wants.items())
    return (
        f"A story of {' and '.join(config.themes)}, in the second person and the present tense. "
        f"Its tone is {config.tone}. {plan.nodes[0].tellings[-1].text} Cast: {people}."
    )


def briefs(plan: Plan) -> tuple[PassageBrief, ...]:
    """Give a brief for every telling of every scene, choice and outcome, each after the one that it answers."""
    found = []
    for node in plan.nodes:
        for key, telling in reversed(telling_keys(node.id, node.tellings)):
            found.append(PassageBrief(key, "scene", "", f"Convey: {telling.text}"))
        for n, option in enumerate(node.options):
            choice = option_key(node, n)
            found.append(PassageBrief(choice, "choice", node.id, f"As an imperative: {option.text}"))
            for m, result in enumerate(option.results):
                for key, telling in telling_keys(result_key(node, n, m), result.tellings):
                    found.append(PassageBrief(key, "outcome", choice, f"Convey: {telling.text}"))
    return tuple(found)
