"""Which settings a run gets, and where a key may go. No test here makes a client for any address but its own."""

import logging

import pytest

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.reviewer import Reviewer
from narrative_assets.generation.writers.registry import with_flags
from narrative_assets.llm.backends.endpoint import endpoint_for
from narrative_assets.llm.backends.openai import ChatDialect
from narrative_assets.llm.types import Request
from narrative_assets.settings import WriterSettings
from tests.models.provider import fails, says

KEY = "sk-made-up-for-this-test"


def test_a_server_of_ones_own_needs_no_key_and_gets_none(bench, monkeypatch):
    bench.generate(1)
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}")
    bench.generate(2)
    assert len(bench.server.headers) == 2
    assert KEY not in str(bench.server.headers) and "authorization" not in str(bench.server.headers)


def test_a_named_key_is_sent_and_reaches_no_file_or_output(bench, narrative):
    def respond(body, tries):
        number = len(bench.server.bodies)
        return (
            says(bench.good(body))
            if number == 1
            else fails(400 if number == 2 else 401, f"Bad key {KEY}, or sk-ma****test")
        )

    bench.server.respond = respond
    flags = [*bench.flags, "--api-key-env", "MY_KEY", "--concurrency", 1]
    result = narrative("run", "--worlds", 5, *flags, status=2, env={"MY_KEY": KEY})
    assert bench.server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert "does not accept the key in MY_KEY" in result.stderr.splitlines()[-1]
    assert "sk-ma" not in result.stdout + result.stderr + str(bench.rows("FROM generations"))
    assert not [path for path in bench.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert bench.rows("SELECT count(*) FROM worlds WHERE accepted") == [(1,)], "what was paid for is judged"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("", "one"),
        ("https://api.anthropic.com/v1", "two"),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.example/v1", ""),
    ],
)
def test_a_providers_key_is_chosen_only_for_that_provider(bench, monkeypatch, url, key):
    monkeypatch.setenv("OPENAI_API_KEY", "one")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "two")
    writer = bench.writer(base_url=url)
    endpoint = endpoint_for(writer)
    assert endpoint.key == key
    assert ("max_completion_tokens" in ChatDialect(writer, endpoint).body(Request([], 9, 0))) == (url == "")


def test_a_missing_key_is_named(bench):
    with pytest.raises(NarrativeError, match="Set OPENAI_API_KEY"):
        endpoint_for(bench.writer(base_url=""))


def test_the_settings_key_does_not_follow_a_flag_to_another_server():
    default = WriterSettings(name="openai", model="m", base_url="http://127.0.0.1:1/v1", api_key_env="MY_KEY")
    assert with_flags(default, {"base_url": "http://127.0.0.1:1/v2"}).api_key_env == "MY_KEY"
    assert with_flags(default, {"base_url": "http://127.0.0.1:2/v1"}).api_key_env == ""
    assert with_flags(default, {"name": "procedural"}) == WriterSettings()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"model": "m"}, "--model needs a model writer"),
        ({"mode": "prose"}, "--mode needs a model writer"),
        ({"name": "openai"}, "needs a model"),
        ({"name": "gpt"}, "procedural, openai or local"),
        ({"name": "local", "model": "m", "batch_api": True}, "--batch-api is for"),
        ({"name": "openai", "model": "m", "max_cost": 1.0}, "prices"),
        ({"name": "openai", "model": "m", "concurrency": 0}, "concurrency"),
        ({"name": "openai", "model": "m", "base_url": "localhost:8000"}, "must look like"),
        ({"name": "openai", "model": "m", "base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "no credentials"),
        ({"name": "openai", "model": "m", "api_key_env": KEY}, "api_key_env"),
        ({"name": "openai", "model": "m", "extra_body": {"n": 5}}, "may not set n"),
        ({"name": "openai", "model": "m", "extra_headers": {"X-Api-Key": KEY}}, "from the environment"),
        ({"name": "openai", "model": "m", "extra_headers": {"Host": "elsewhere"}}, "may not set Host"),
        ({"name": "openai", "model": "m", "extra_headers": {f"Key: {KEY}": ""}}, "only letters"),
    ],
)
def test_a_mistaken_flag_is_explained(flags, words):
    with pytest.raises(NarrativeError, match=words) as raised:
        with_flags(WriterSettings(), flags)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("batch_api", [False, True])
def test_extra_headers_are_sent_and_their_secrets_reach_no_file_or_log(bench, monkeypatch, caplog, batch_api):
    monkeypatch.setenv("GATE", KEY)
    caplog.set_level(logging.DEBUG)
    echoes = [fails(422, f"Who is {KEY}?"), says("", "error", refusal=f"Not for {KEY}.")]
    bench.server.respond = lambda body, tries: echoes.pop() if echoes else says("{}")
    headers = {"X-Gate-Key": "Token ${GATE}", "X-Team": "red"}
    bench.generate(3, repairs=0, extra_headers=headers, batch_api=batch_api)
    assert {(sent["x-gate-key"], sent["x-team"]) for sent in bench.server.headers} == {(f"Token {KEY}", "red")}
    errors = bench.rows("SELECT error FROM generations WHERE error NOT NULL ORDER BY error")
    assert errors == [("HTTP 422: Who is [key]?",), ("Not for [key].",)] and KEY not in caplog.text
    assert not [path for path in bench.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert bench.generate(3, repairs=0) == 1, "headers are no part of a reply's key"


@pytest.mark.parametrize(("value", "words"), [("", "Set GATE, which the header X-Gate"), (f"{KEY}\nb", "line break")])
def test_a_header_that_cannot_be_filled_in_is_named(monkeypatch, value, words):
    monkeypatch.setenv("GATE", value)
    with pytest.raises(NarrativeError, match=words) as raised:
        endpoint_for(WriterSettings(base_url="http://127.0.0.1:1/v1", extra_headers={"X-Gate": "${GATE}"}))
    assert KEY not in str(raised.value)


def test_the_settings_headers_follow_neither_a_flag_nor_a_review_to_another_server(bench):
    own = 'name = "openai"\nmodel = "m"\nbase_url = "http://127.0.0.1:{}/v1"\n'
    bench.configure(f'[writer]\n{own.format(1)}extra_headers = {{ X-Team = "red" }}\n[review]\n{own.format(2)}')
    usual = bench.store.settings.writer
    assert with_flags(usual, {"model": "another"}).extra_headers == {"X-Team": "red"}
    assert with_flags(usual, {"base_url": "http://127.0.0.1:2/v1"}).extra_headers == {}
    assert Reviewer.of(bench.store, {}).writer.extra_headers == {}
