"""What a model is told when it writes a whole story, as a draft or as a SweepWeave file."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config
from narrative_assets.llm.types import ANY_OBJECT, Messages, turn
from narrative_assets.storyworld.diagnostics import Diagnostic
from narrative_assets.storyworld.drafts.schema import draft_schema

# Every error is shown in a repair round, and warnings fill up what room there is.
_FINDINGS_SHOWN = 12

_STANDARD = """
The story will be judged by playing it. Every scene must be reachable and every play must reach an ending. Give each \
scene but the endings two or more choices, one of them always open. Raise and lower several values of several \
characters, and test them later. Hide at least two scenes behind gates that only some plays earn. Write each scene in \
full, in the second person, and repeat nothing."""

# It is far too short to pass the judge. It shows how the parts fit together.
WORKED_EXAMPLE = """\
{"title":"The Ferry","about":"A crossing.","cast":[{"id":"you","name":"You","pronoun":"they"},{"id":"ana","name":"Ana",\
"pronoun":"she"}],"axes":["Sly_Honest"],"acts":["river"],"scenes":[{"id":"bank","act":"river","title":"The Bank",\
"text":"Ana asks what is in your bag.","choices":[{"text":"Show her.","outcomes":[{"text":\
"Ana counts the stolen coins.","effects":["you.Sly_Honest +0.4","ana.Sly_Honest.you toward truth"],"next":"boat"}]},\
{"text":"Say it is bread.","outcomes":[{"text":"Ana hears it clink.","effects":["ana.Sly_Honest.you -0.3","set lied"],\
"next":"boat"}]}]},\
{"id":"boat","act":"river","title":"Midstream","text":"A patrol hails you. {if lied}Ana eyes your bag.{else}Ana hides \
your bag.{end}","choices":[{"id":"plead","text":"Ask her to vouch for you.","outcomes":[{"text":"Ana calls you her \
cousin.","when":"ana.Sly_Honest.you > 0"},{"text":"Ana says nothing."}]},{"text":"Swim.","outcomes":[{"text":"You go \
under."}]}]},{"id":"across","act":"river","title":"Across","text":"You land dry.","gate":"chose plead and not lied",\
"priority":0.5},{"id":"caught","act":"river","title":"Caught","text":"They haul you aboard."}]}"""

_DRAFT = """\
You write branching stories. Answer with one JSON object and nothing else:
{"title", "about", "cast": [{"id", "name", "pronoun"}], "axes": [id], "acts": [id], "scenes": [scene], \
"setup": ["ana.AXIS = 0.2"]}
scene: {"id", "act", "title", "text", "gate", "priority", "choices": [choice]}
choice: {"text", "outcomes": [outcome], "gate", "id"}
outcome: {"text", "when", "effects": [effect], "next"}
An id is a letter of any alphabet, then letters, digits and underscores. A choice's may be "". The first of the cast \
is the player, and play starts at the first scene. A scene without choices is an ending.
Values start at 0 and stay within -0.99 and 0.99. ana.AXIS is what ana is, ana.AXIS.ben is what she thinks of ben, and \
ana.AXIS.ben.cy is what she thinks ben thinks of cy. A fact is an id, and is false until an effect sets it.
An effect is "ana.AXIS +0.2", "ana.AXIS.ben -0.3", "ana.AXIS.ben toward truth", "set FACT", "clear FACT", "open ACT" \
or "close ACT".
"gate" and "when" are conditions: "ana.AXIS >= 0.3", "FACT", "seen SCENE", "chose CHOICE" or "at least 2 of (FACT, \
FACT, FACT)", or several joined by "and", "or", "not" and parentheses. "" always holds.
A choice leads to its first outcome whose "when" holds, so leave the last one's empty.
"next" is a scene's id. If it is "", play goes to the unseen scene of an open act whose gate holds and whose \
"priority", a number or a value, is highest.
The text of a scene or an outcome can recall the past: "{if CONDITION}...{elif CONDITION}...{else}...{end}". Use at \
most four such blocks in a text, and none in a choice's.
This shows the form. Your story must be far longer, and your own:
"""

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

_FORMATS = {"draft": _DRAFT + WORKED_EXAMPLE, "raw": _RAW}
_INSTRUCTIONS = {mode: described + _STANDARD for mode, described in _FORMATS.items()}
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


class DraftPrompt(NamedTuple):
    """The system prompt of the `draft` mode, and the schema that goes with it."""

    instructions: str
    schema: dict[str, Any]


@cache
def first_draft_prompt() -> DraftPrompt:
    """Return the prompt of store format 1. It is part of the key of each reply that was bought with it."""
    return DraftPrompt(**msgspec.json.decode((files(__package__) / "first_draft_prompt.json").read_bytes()))


def todays_wording(mode: str) -> dict[str, Any]:
    """Give the `draft` or the `raw` mode's system prompt, the part of it that describes the format, and its schema."""
    schema = strict_draft_schema() if mode == "draft" else ANY_OBJECT
    return {"instructions": _INSTRUCTIONS[mode], "format": _FORMATS[mode], "schema": schema}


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
    errors = sum(found.severity == "error" for found in diagnostics)
    findings = "\n".join(map(_finding, diagnostics[: max(errors, _FINDINGS_SHOWN)]))
    request = f"That draft was rejected:\n{findings}\nAnswer with the whole draft again, mended."
    return [*first, turn("assistant", reply), turn("user", request)]


def _finding(found: Diagnostic) -> str:
    others = found.paths[1:] if found.severity == "error" else ()
    return f"- {found}" + (f" Also at {', '.join(others)}." if others else "")


def source_material(passages: Sequence[str]) -> str:
    """Format source passages as a part of a prompt, which is empty if there are none."""
    quoted = "".join(f"> {passage}\n\n" for passage in passages)
    return f"Draw on the ideas of these passages, without quoting them:\n\n{quoted}" if passages else ""


@cache
def strict_draft_schema() -> dict[str, Any]:
    """Return the draft schema as strict structured output wants it: every field required, and no defaults.

    `plot` is the procedural writer's label. With `minLength`, vLLM's grammar allows no escape in a string.
    """

    def strict(part: dict[str, Any]) -> dict[str, Any]:
        fields = {
            name: {key: value for key, value in rule.items() if key not in ("default", "minLength")}
            for name, rule in part["properties"].items()
            if name != "plot"
        }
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
    ) + "".join(f"\n{line}" for line in field_lines(config))


def field_lines(config: Config) -> list[str]:
    """Give a line for each field that the user's catalogue adds."""
    return [f"{name.replace('_', ' ').capitalize()}: {value}" for name, value in config.fields.items()]
