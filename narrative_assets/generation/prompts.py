"""What a model is told when it writes a whole story, as a draft or as a SweepWeave file."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config
from narrative_assets.llm.types import Messages, turn
from narrative_assets.storyworld.diagnostics import Diagnostic
from narrative_assets.storyworld.drafts.schema import draft_schema

_FINDINGS_SHOWN = 12

_STANDARD = """
The story will be judged by playing it. Every scene must be reachable and every play must reach an ending. Give each \
scene but the endings two or more choices, one of them always open. Raise and lower several values of several \
characters, and test them later. Hide at least two scenes behind gates that only some plays earn. Write each scene in \
full, in the second person, and repeat nothing."""

_DRAFT = """\
You write branching stories. Answer with one JSON object and nothing else:
{"title", "about", "cast": [{"id", "name", "pronoun"}], "axes": [id], "acts": [id], "scenes": [scene], \
"setup": ["ana.AXIS = 0.2"]}
scene: {"id", "act", "title", "text", "gate", "priority", "choices": [choice]}
choice: {"text", "outcomes": [outcome], "gate"}
outcome: {"text", "when", "effects": [effect], "next"}
Ids have letters, digits and underscores. The first of the cast is the player, and play starts at the first scene. A \
scene without choices is an ending.
Values start at 0 and stay within -0.99 and 0.99. ana.AXIS is what ana is, and ana.AXIS.ben is what she thinks of ben.
An effect is "ana.AXIS +0.2", "ana.AXIS.ben -0.3", "open ACT" or "close ACT".
A gate is "ana.AXIS >= 0.3", "seen SCENE" or "not seen SCENE", or several joined by "and" or "or". "" is always open.
A choice leads to its first outcome whose "when", a comparison, holds, so leave the last one's empty.
"next" is a scene's id. If it is "", play goes to the unseen scene of an open act whose gate holds and whose \
"priority", a number or a value, is highest."""

_RAW = """\
You write storyworlds for the SweepWeave editor. Answer with one JSON object and nothing else:
{"sweepweave_version": "0.1.9", "storyworld_title", "about_text": TEXT, "characters", "authored_properties", \
"spools", "encounters"}
character: {"id", "name", "pronoun", "bnumber_properties": {property id: number}}
authored property: {"id", "property_name", "property_type": "bounded number", "depth": 0, "default_value": 0, \
"attribution_target": "all cast members", "affected_characters": []}
spool: {"id", "spool_name", "starts_active", "encounters": [id]}
encounter: {"id", "title", "text_script": TEXT, "acceptability_script": TEST, "desirability_script": NUMBER, \
"connected_spools": [id], "options"}
option: {"id", "text_script": TEXT, "visibility_script": TEST, "performability_script": TEST, "reactions"}
reaction: {"id", "text_script": TEXT, "desirability_script": NUMBER, "consequence_id", "after_effects": [effect]}
effect: {"effect_type": "Bounded Number Effect", "Set": VALUE, "to": {"script_element_type": "Operator", \
"operator_type": "Nudge", "operands": [VALUE, NUMBER]}}
TEXT: {"script_element_type": "Pointer", "pointer_type": "String Constant", "value"}
VALUE: {"script_element_type": "Pointer", "pointer_type": "Bounded Number Pointer", "character", \
"keyring": [property id], "coefficient": 1}
NUMBER: a VALUE, or {"script_element_type": "Pointer", "pointer_type": "Bounded Number Constant", "value"} within \
-0.99 and 0.99
TEST: true, false or {"script_element_type": "Operator", "operator_type": "Arithmetic Comparator", \
"operator_subtype": "GTE" or "LTE", "operands": [NUMBER, NUMBER]}
Every id is unique in the file. An option leads to its most desirable reaction. "consequence_id" is an encounter's id, \
or "wild" for the most desirable acceptable encounter of an active spool that has not been shown, which is also how \
play starts. An encounter is a scene, and one without options is an ending."""

_INSTRUCTIONS = {"draft": _DRAFT + _STANDARD, "raw": _RAW + _STANDARD}
_STRUCTURES = {
    "branch-and-merge": "paths part and meet again",
    "hub": "the player returns to one scene between excursions",
    "storylets": "short scenes are selected by the state of the story",
    "parallel-threads": "several plots advance side by side",
}


class Example(NamedTuple):
    """An accepted world: the config that asked for it, and its text in the form that the mode asks for."""

    config: Config
    text: str


def messages_for(config: Config, mode: str = "draft") -> Messages:
    """Build the plain prompt of the `draft` or the `raw` mode."""
    return enriched_messages(config, mode, (), ())


def enriched_messages(config: Config, mode: str, examples: Sequence[Example], passages: Sequence[str]) -> Messages:
    """Build a prompt with few-shot examples and source passages.

    All that configs share comes first, where a server's prompt cache can reuse it.
    """
    if mode not in _INSTRUCTIONS:
        raise NarrativeError(f"Only the modes draft and raw have one prompt for a whole world, not {mode}.")
    messages = [turn("system", _INSTRUCTIONS[mode])]
    for example in examples:
        messages += [turn("user", _user_prompt(example.config, mode)), turn("assistant", example.text)]
    return [*messages, turn("user", source_material(passages) + _user_prompt(config, mode))]


def repair_messages(first: Messages, reply: str, diagnostics: Sequence[Diagnostic]) -> Messages:
    """Build the prompt that asks a model to mend its reply.

    Only the latest draft goes back, so that the prompt does not grow with each round.
    """
    findings = "\n".join(f"- {found}" for found in diagnostics[:_FINDINGS_SHOWN])
    request = f"That draft was rejected:\n{findings}\nAnswer with the whole draft again, mended."
    return [*first, turn("assistant", reply), turn("user", request)]


def source_material(passages: Sequence[str]) -> str:
    """Format source passages as a part of a prompt, which is empty if there are none."""
    quoted = "".join(f"> {passage}\n\n" for passage in passages)
    return f"Draw on the ideas of these passages, without quoting them:\n\n{quoted}" if passages else ""


@cache
def strict_draft_schema() -> dict[str, Any]:
    """Return the draft schema as strict structured output wants it: every field required, and no defaults."""

    def strict(part: dict[str, Any]) -> dict[str, Any]:
        fields = {name: {k: v for k, v in rule.items() if k != "default"} for name, rule in part["properties"].items()}
        return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}

    schema = draft_schema()
    return strict(schema) | {"$defs": {name: strict(part) for name, part in schema["$defs"].items()}}


def _user_prompt(config: Config, mode: str) -> str:
    axes, scenes, acts = ("Axes", "scenes", "acts") if mode == "draft" else ("Properties", "encounters", "spools")
    return (
        f"Write a story set in {config.setting}.\n"
        f"Themes: {' and '.join(config.themes)}.\n"
        f"Tone: {config.tone}.\n"
        f"Structure: {config.structure} ({_STRUCTURES[config.structure]}).\n"
        f"{axes}, each named Low_High: {', '.join(config.axes)}.\n"
        f"Size: {config.characters} characters, counting the player; {config.spools} {acts}; "
        f"{config.encounters} {scenes}, of which {config.endings} are endings."
    )
