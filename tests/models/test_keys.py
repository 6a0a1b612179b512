"""Which settings a run gets, and where a key may go. No test here makes a client for any address but its own."""

import pytest

from narrative_assets.errors import NarrativeError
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
    ],
)
def test_a_mistaken_flag_is_explained(flags, words):
    with pytest.raises(NarrativeError, match=words) as raised:
        with_flags(WriterSettings(), flags)
    assert KEY not in str(raised.value)
