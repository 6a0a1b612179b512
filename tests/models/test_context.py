"""A server that drops the beginning of what does not fit its context, and says nothing."""

import pytest

from narrative_assets.llm import client
from narrative_assets.llm.errors import FatalError
from tests.models.provider import Answer, counted, says


def from_ollama(answer):
    return Answer(answer.body | {"system_fingerprint": "fp_ollama"})


def loaded(context):
    return {"/api/ps": {"models": [{"name": "other", "context_length": 99}, {"name": "m:latest", **context}]}}


@pytest.mark.parametrize("stated", [{"context_length": 4096}, {}], ids=["stated", "an older Ollama"])
def test_a_draft_that_outgrew_ollamas_context_fails_until_the_context_is_raised(bench, stated):
    bench.server.respond = lambda body, tries: from_ollama(counted(says(bench.good(body)), 2000, 5000))
    bench.server.pages = loaded(stated)
    bench.generate(1)
    ((status, error),) = bench.rows("SELECT status, error FROM generations")
    assert status == "failed" and "context of 4,096; raise OLLAMA_CONTEXT_LENGTH" in error
    bench.server.pages = loaded({"context_length": 16_384})
    bench.generate(1)
    assert (bench.statuses(), len(bench.server.bodies)) == ({"ok": 1}, 2)


@pytest.mark.parametrize(("read", "status"), [(2048, "failed"), (150, "ok")], ids=["cut to fit", "mostly cached"])
def test_any_server_is_caught_by_a_count_that_looks_cut_to_fit(bench, read, status):
    bench.server.respond = lambda body, tries: counted(says("{}"), read)
    bench.generate(1, repairs=0, instructions="Keep it brief. " * 1000)
    assert bench.statuses() == {status: 1}


def test_a_prompt_that_cannot_fit_context_tokens_is_not_sent(bench):
    with pytest.raises(FatalError, match="longer than context_tokens"):
        bench.generate(1, context_tokens=100)
    assert (bench.statuses(), bench.server.bodies) == ({"failed": 1}, [])


def test_a_run_that_pays_for_nothing_but_such_replies_stops(bench, monkeypatch):
    monkeypatch.setattr(client, "_FAILURES_IN_AN_OUTAGE", 3)
    bench.server.respond = lambda body, tries: counted(says("{}"), 2000, 5000)
    with pytest.raises(FatalError, match=r"3 replies in a row cannot be used.*context of 6,000"):
        bench.generate(10, concurrency=1, context_tokens=6000)
    assert len(bench.server.bodies) == 3
