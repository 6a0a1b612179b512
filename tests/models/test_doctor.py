"""`narrative doctor`, against servers that each have one fault."""

import json
import re

import pytest
from typer.testing import CliRunner

from narrative_assets.generation.prompts import strict_draft_schema
from narrative_assets.llm import doctor
from narrative_assets.settings import WriterSettings
from narrative_cli.main import app
from tests.models.provider import Answer, Provider, counted, fails, says

LISTED = {"/v1/models": {"data": [{"id": "m", "max_model_len": 32_768}]}}


def fields_of(body):
    return body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", {})


def sound(body, text=None, context=10**6, **message):
    """A model that repeats the last message, on a server that obeys a schema and counts a token for each word."""
    word = fields_of(body).get("word")
    text = text or (json.dumps({"word": word["enum"][0]}) if word else body["messages"][-1]["content"][:80])
    asked = sum(len(turn["content"].split()) + 4 for turn in body["messages"])
    return counted(says(text, **message), min(asked, context), len(text.split()))


def without(name):
    return lambda body: Answer({key: value for key, value in sound(body).body.items() if key != name})


def thinks_unmarked(body):
    if body["max_tokens"] < 500:
        return counted(says("Well, the user wants", "length"), completion=body["max_tokens"])
    answer = sound(body).body["choices"][0]["message"]["content"]
    return sound(body, f"Well, the user wants a copy.</think>{answer}")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(doctor, "FIRST_BACKOFF", 0.001)
    made = Provider(lambda body, tries: sound(body))
    made.pages = LISTED
    yield made
    made.close()


def complaints(server, **settings):
    """The checks that are not `ok`, each with its result, finding and advice in one line."""
    writer = WriterSettings(name="openai", model="m", base_url=server.url, **settings)
    findings = doctor.examine(writer, strict_draft_schema()).findings
    return {each.check: f"{each.result}: {each.found} {each.advice}" for each in findings if each.result != "ok"}


def run(server, *flags, **env):
    return CliRunner().invoke(app, ["doctor", "--model", "m", "--base-url", server.url, *flags], env=env)


def test_a_sound_server_passes_for_a_few_tokens_and_no_store_is_made(server, home):
    result = run(server, "--json")
    found = [json.loads(line) for line in result.stdout.splitlines()]
    checks = "server, key, model, usage counts, reasoning, structured output, quotes and line breaks, context length"
    assert [(each["check"], each["result"]) for each in found] == [
        (check, "ok") for check in [*checks.split(", "), "token limit"]
    ]
    assert len(server.bodies) == 5 and sum(len(str(body["messages"])) for body in server.bodies) < 2000
    assert result.exit_code == 0 and "The server counted" in result.stderr and not home.exists()


def test_a_rejected_key_exits_1_with_advice_and_without_the_key(server):
    server.respond = lambda body, tries: fails(401, "Unknown key made-up-secret")
    result = run(server, "--api-key-env", "MY_KEY", MY_KEY="made-up-secret")
    assert "does not accept the key in MY_KEY" in result.stdout and "extra_headers" in result.stdout
    assert result.exit_code == 1 and "made-up-secret" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("respond", "check", "pattern"),
    [
        (lambda body: fails(404, "no such model"), "model", "^failed.*Set model to one that it lists: m"),
        (lambda body: Answer(b"<html>"), "server", "^failed.*no chat completion"),
        (without("usage"), "usage counts", "^warning.*does not count"),
        (
            lambda body: fails(400, "response_format is unavailable") if fields_of(body) else sound(body),
            "structured output",
            "rejects a JSON Schema Set structured = false",
        ),
        (lambda body: sound(body | {"response_format": {}}), "structured output", "ignores it Set structured = false"),
        (
            lambda body: fails(400, "json_schema is too deep") if "scenes" in fields_of(body) else sound(body),
            "structured output",
            "rejects the draft's",
        ),
        (
            lambda body: sound(body, '{"text": "Stay, she said."}' * ("text" in fields_of(body))),
            "quotes and line breaks",
            "not under a schema Set structured = false",
        ),
        (
            lambda body: sound(body, "No." * ("word" not in fields_of(body))),
            "quotes and line breaks",
            "^unknown.*with or without a schema",
        ),
        (
            lambda body: fails(400, "max_tokens is too large") if body["max_tokens"] > 8192 else sound(body),
            "token limit",
            "^failed.*Set max_tokens = 8000",
        ),
        (lambda body: counted(sound(body), 50, 400), "reasoning", "^warning.*may pay for cut-off replies"),
        (thinks_unmarked, "reasoning", "^warning.*Set reasoning_tokens = 16000"),
    ],
)
def test_a_fault_is_found_by_its_own_check_which_says_what_to_set(server, respond, check, pattern):
    server.respond = lambda body, tries: respond(body)
    found = complaints(server)
    assert list(found) == [check] and re.search(pattern, found[check])


def test_a_server_that_is_not_there(server):
    server.close()
    assert "Start it, or check --base-url" in complaints(server)["server"]


def test_a_model_that_the_server_answers_to_without_listing_it(server):
    server.pages = {"/v1/models": {"data": [{"id": "other"}]}}
    assert "Set model to one that it lists: other." in complaints(server)["model"]


def test_a_reasoning_model_passes_and_is_given_no_room_to_write_a_draft(server):
    def respond(body, tries):
        if body["max_tokens"] < 500:
            return says("", "length", reasoning_content="Hm.")
        return sound(body, reasoning_content="Hm.")

    server.respond = respond
    assert complaints(server) == {}
    assert [body["max_tokens"] for body in server.bodies if "scenes" in fields_of(body)] == [16]
    assert "Raise reasoning_tokens" in complaints(server, reasoning_tokens=10)["reasoning"]


def test_ollamas_context_is_too_short_for_a_draft_and_enough_for_scenes(server):
    server.respond = lambda body, tries: Answer(sound(body).body | {"system_fingerprint": "fp_ollama"})
    server.pages = {"/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]}}
    assert "Raise OLLAMA_CONTEXT_LENGTH to 16,384" in complaints(server)["context length"]
    assert complaints(server, mode="scenes") == {}


@pytest.mark.parametrize(
    ("respond", "pattern"),
    [
        (sound, "^unknown: at least 4,6.*Check that it is 16,384"),
        (lambda body: sound(body, context=2048), "^failed.*read 2,048 tokens.*set context_tokens"),
        (lambda body: fails(400, "over the context size") if len(str(body)) > 20_000 else sound(body), "is rejected"),
    ],
    ids=["reads it", "drops it", "rejects it"],
)
def test_a_context_that_is_not_stated_is_tried_with_a_long_prompt(server, respond, pattern):
    server.pages, server.respond = {}, lambda body, tries: respond(body)
    assert re.search(pattern, complaints(server).get("context length", ""))


@pytest.mark.parametrize("settings", [{"mode": "scenes"}, {"context_tokens": 32_768}])
def test_the_long_prompt_is_proof_enough_for_short_requests_or_a_length_that_is_set(server, settings):
    server.pages = {}
    assert complaints(server, **settings) == {}


def test_advice_says_that_its_settings_need_the_servers_address_beside_them(server, home):
    server.respond = lambda body, tries: fails(401)
    assert f'base_url = "{server.url}"' in run(server).stdout
    home.mkdir()
    (home / "narrative.toml").write_text(f'[writer]\nbase_url = "{server.url}"\n')
    assert "extra_headers" in (said := run(server).stdout) and "base_url =" not in said
