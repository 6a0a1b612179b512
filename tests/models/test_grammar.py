"""The schemas that we send, compiled by xgrammar as vLLM compiles them."""

import json

import msgspec
import pytest

from narrative_assets.evaluation import review_prompt
from narrative_assets.generation import prompts
from narrative_assets.generation.scenes.forms import Field, schema_of
from narrative_assets.llm.backends.endpoint import Endpoint
from narrative_assets.llm.backends.openai import ChatDialect
from narrative_assets.llm.types import Request
from narrative_assets.settings import WriterSettings
from tests.models.novelist import novelist

pytestmark = pytest.mark.real

SPEECH = '"Stay," she says. "It’s late."\n\nYou stay.'
# To cover another schema, add it here. Every string in it that is no id and no choice from a list is given SPEECH.
SCHEMAS = {
    "draft": prompts.strict_draft_schema,
    "first draft": lambda: prompts.first_draft_prompt().schema,
    "review": lambda: review_prompt.SCHEMA,
    "a form of the scenes mode": lambda: schema_of([Field("text", ""), Field("who", "", options=(SPEECH, "Zoë"))]),
}


def instance(part, root):
    """The smallest value of a schema that has one item in each list and SPEECH in each free string."""
    if "$ref" in part:
        return instance(root["$defs"][part["$ref"].rpartition("/")[2]], root)
    if "const" in part or "enum" in part:
        return part["const"] if "const" in part else part["enum"][0]
    if "pattern" in part:
        return "An_id"
    if "anyOf" in part:
        return instance(part["anyOf"][0], root)
    if part["type"] == "object":
        return {name: instance(field, root) for name, field in part["properties"].items()}
    if part["type"] == "array":
        return [instance(part["items"], root)] * max(1, part.get("minItems", 1))
    return {"string": SPEECH, "boolean": True, "null": None}.get(part["type"], part.get("minimum", 0))


def as_sent(schema):
    body = ChatDialect(WriterSettings(), Endpoint("http://127.0.0.1/v1", "", "")).body(Request([], 1, 0, schema))
    return body["response_format"]["json_schema"]["schema"]


def accepts(schema, value):
    import xgrammar

    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    matcher = xgrammar.GrammarMatcher(
        compiler.compile_json_schema(json.dumps(schema)), terminate_without_stop_token=True
    )
    return matcher.accept_string(msgspec.json.encode(value).decode()) and matcher.is_terminated()


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_allows_quoted_speech_and_paragraph_breaks(name):
    schema = SCHEMAS[name]()
    value = instance(schema, schema)
    assert json.dumps(SPEECH) in json.dumps(value)
    assert accepts(as_sent(schema), value)
    assert not accepts(as_sent(schema), value | {"stray": 1})


def test_so_does_every_schema_that_the_scenes_mode_sends(bench):
    bench.server.respond = novelist
    bench.generate(1, mode="scenes", repairs=0)
    sent = [
        body["response_format"]["json_schema"]["schema"] for body in bench.server.bodies if "response_format" in body
    ]
    assert bench.statuses() == {"ok": 1} and len(sent) > 3
    assert [schema for schema in sent if not accepts(schema, instance(schema, schema))] == []


@pytest.mark.parametrize("length", [{"minLength": 1}, {"maxLength": 200}])
def test_a_length_is_what_would_forbid_them(length):
    schema = {"type": "string", **length}
    assert accepts(schema, "Stay.") and not accepts(schema, SPEECH) and accepts(as_sent(schema), SPEECH)
