"""Whatever the server does, every config is accounted for and no reply is bought twice."""

import json
import signal
import subprocess
import threading
import time
from collections import Counter

import pytest

from narrative_assets.llm import client
from narrative_assets.llm.errors import FatalError
from narrative_assets.llm.rate_limit import RateLimiter
from tests.models.provider import Answer, fails, says
from tests.stages import judge_batch


def test_a_thousand_configs_end_once_each_under_every_fault(bench):
    short = '{"title": "A"}'
    once = {
        0: lambda: fails(429, retry_after="0"),
        1: lambda: fails(500),
        2: bench.server.hang,
        3: lambda: Answer(says(short).body, short=True),
        4: lambda: Answer(b"<html>Bad gateway</html>"),
    }
    always = {
        5: ("truncated", says(short[:7], "length")),
        6: ("refused", says(None, refusal="I will not.")),
        7: ("refused", says("", "content_filter")),
        8: ("ok", says(f"<think>{{hm}}</think>Gladly:\n```json\n{short}\n```")),
        9: ("failed", fails(503)),
    }

    def respond(body, tries):
        case = body["seed"] % 40
        return once[case]() if case in once and not tries else always.get(case, ("ok", says(short)))[1]

    bench.server.respond = respond
    bench.generate(1000, concurrency=32, timeout=2, repairs=0, retries=3)

    seeds = {body["seed"] for body in bench.server.bodies}
    expected = Counter(always.get(seed % 40, ("ok",))[0] for seed in seeds)
    assert len(seeds) == 1000 and {seed % 40 for seed in seeds} >= {*once, *always}
    assert bench.statuses() == expected
    assert bench.rows("SELECT count(*), count(DISTINCT config_id) FROM generations") == [(1000, 1000)]
    assert bench.rows("SELECT count(reply) FROM generations WHERE status IN ('failed', 'refused')") == [(0,)]

    bench.server.bodies.clear()
    bench.server.respond = lambda body, tries: says(short)
    assert bench.generate(1000, repairs=0) == len(bench.server.bodies) == expected["failed"]
    assert bench.statuses() == expected - Counter(failed=1000) + Counter(ok=expected["failed"])


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_run_ended_midway_repeats_no_answered_request(bench, narrative, ending):
    answered, stalled = [], threading.Semaphore(0)

    def respond(body, tries):
        with bench.server.guard:
            if len(answered) < 12:
                answered.append(body["seed"])
                return says(bench.good(body))
        stalled.release()
        return bench.server.hang()

    bench.server.respond = respond
    with narrative.start("run", "--worlds", 30, "--concurrency", 4, *bench.flags, stderr=subprocess.PIPE) as process:
        # A slot is given up only once its reply is kept, so four stalled requests mean twelve stored replies.
        stuck = all(stalled.acquire(timeout=120) for _ in range(4))
        process.send_signal(ending)
        assert stuck and b"Traceback" not in process.communicate()[1]
    if ending == signal.SIGINT:
        assert bench.statuses() == {"ok": 12, "pending": 18}
    with (bench.home / "journal" / "0000.jsonl").open("ab") as log:
        log.write(b'\n{"batch": "0000", "reply": "torn \xe2\x80')

    bench.server.bodies.clear()
    bench.server.respond = lambda body, tries: says(bench.good(body))
    bench.generate(30)
    assert len(bench.server.bodies) == 18
    assert not set(answered) & {body["seed"] for body in bench.server.bodies}
    assert bench.statuses() == {"ok": 30}
    assert bench.rows("SELECT count(*), sum(completion_tokens) FROM requests") == [(30, 30_000)]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (fails(401, "Incorrect API key"), "wants a key"),
        (fails(404, "no such thing", "model_not_found"), "does not serve the model m"),
        (fails(400, "Invalid model name"), "does not serve the model m"),
        (fails(429, "You exceeded your quota", "insufficient_quota"), "quota"),
        (fails(400, "Your credit balance is too low"), "quota"),
        (fails(400, "'temperature' must be 1"), "`temperature`"),
        (fails(400, "max_tokens is too large: 16000"), "Lower max_tokens"),
        (fails(403, "This account was flagged"), "wants a key"),
        (fails(429, "slow down", retry_after="86400"), "takes no request"),
        (fails(307, location="/v1/elsewhere"), "redirects"),
    ],
)
def test_what_no_retry_can_mend_stops_the_run_at_once(bench, answer, words):
    bench.server.respond = lambda body, tries: answer
    with pytest.raises(FatalError, match=words):
        bench.generate(40, concurrency=4)
    assert len(bench.server.bodies) <= 4
    assert bench.statuses() == {"pending": 40}


def test_a_server_that_is_not_there_stops_the_run(bench):
    bench.server.close()
    with pytest.raises(FatalError, match="No server answers"):
        bench.generate(5)


def test_an_outage_stops_the_run_and_a_rerun_asks_for_the_rest(bench):
    bench.server.respond = lambda body, tries: says("{}") if len(bench.server.bodies) <= 5 else fails(502)
    with pytest.raises(FatalError, match="stopped answering"):
        bench.generate(60, concurrency=1, retries=0, repairs=0)
    assert bench.statuses()["ok"] == 5 and bench.statuses()["pending"] > 30
    bench.server.bodies.clear()
    bench.server.respond = lambda body, tries: says("{}")
    bench.generate(60, repairs=0)
    assert len(bench.server.bodies) == 55 and bench.statuses() == {"ok": 60}


def test_a_batch_in_which_every_request_fails_is_an_error(bench):
    bench.server.respond = lambda body, tries: fails(400, "max_tokens exceeds the context length")
    with pytest.raises(FatalError, match="context length"):
        bench.generate(3)
    assert bench.statuses() == {"failed": 3} and len(bench.server.bodies) == 3


def test_steady_throttling_uses_up_no_retry(bench):
    bench.server.respond = lambda body, tries: fails(429) if tries < 6 else says(bench.good(body))
    bench.generate(3, retries=0)
    assert bench.statuses() == {"ok": 3}


def test_endless_throttling_ends_with_its_reason(bench, monkeypatch):
    monkeypatch.setattr(client, "OUTAGE_SECONDS", 0.1)
    bench.server.respond = lambda body, tries: fails(429, "too fast")
    with pytest.raises(FatalError, match="too fast"):
        bench.generate(3)


@pytest.mark.parametrize("header", [{"retry_after": "0.3"}, {"retry_after_ms": "300"}])
def test_retry_after_is_honoured(bench, header):
    arrivals = []

    def respond(body, tries):
        arrivals.append(time.monotonic())
        return says(bench.good(body)) if tries else fails(429, **header)

    bench.server.respond = respond
    bench.generate(1)
    assert arrivals[1] - arrivals[0] >= 0.3


def test_the_sdk_adds_no_retries_of_its_own(bench):
    bench.server.respond = lambda body, tries: fails(500)
    with pytest.raises(FatalError):
        bench.generate(1, retries=1)
    assert len(bench.server.bodies) == 2


def test_the_stricter_rate_limit_spaces_the_requests():
    limiter = RateLimiter(requests_per_minute=60, tokens_per_minute=6000)
    assert [limiter.delay(tokens, now=0.0) for tokens in (10, 500, 10, 10)] == [0, 1, 6, 7]
    assert limiter.delay(10, now=100.0) == 0


def test_requests_keep_to_the_rate_limit(bench):
    began = time.monotonic()
    bench.generate(4, requests_per_minute=300)
    assert time.monotonic() - began >= 0.6 and len(bench.server.bodies) == 4


def test_raising_the_token_limit_redoes_only_what_was_cut_off(bench):
    def respond(body, tries):
        return (
            says(bench.good(body)[:99], "length")
            if body["seed"] % 2 and body["max_tokens"] < 200
            else says(bench.good(body))
        )

    bench.server.respond = respond
    bench.generate(10, max_tokens=100)
    cut = bench.statuses()["truncated"]
    assert 0 < cut < 10
    assert bench.generate(10, max_tokens=100) == bench.generate(10, max_tokens=50) == 0
    assert bench.generate(10, max_tokens=200) == cut
    assert len(bench.server.bodies) == 10 + cut and bench.statuses() == {"ok": 10}
    assert judge_batch(bench.store, "0000") == 10 + cut


@pytest.mark.parametrize(
    "change", [{"temperature": 0.3}, {"model": "other"}, {"structured": False}, {"extra_body": {"top_p": 0.5}}]
)
def test_what_shapes_a_reply_is_in_its_key_and_the_old_replies_stay(bench, change):
    assert [bench.generate(2), bench.generate(2, **change), bench.generate(2, concurrency=3, timeout=9)] == [2, 2, 0]
    assert len(bench.server.bodies) == 4
    assert bench.rows("SELECT count(DISTINCT generation_id), count(reply) FROM generations") == [(4, 4)]


def test_a_model_writes_only_the_configs_asked_for_beside_the_procedural_worlds(bench):
    bench.generate(6, name="procedural")
    bench.generate(2)
    assert dict(bench.rows("SELECT writer, count(*) FROM generations GROUP BY ALL")) == {"procedural": 6, "openai": 2}


@pytest.mark.parametrize(
    ("field", "complaint"),
    [
        ("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ("response_format", "This response_format type is unavailable"),
        ("seed", "Unknown name: seed"),
    ],
)
def test_a_field_that_the_server_rejects_is_renamed_or_dropped(bench, field, complaint):
    bench.server.respond = lambda body, tries: fails(400, complaint) if field in body else says(bench.good(body))
    bench.generate(6, concurrency=2)
    last = bench.server.bodies[-1]
    assert bench.statuses() == {"ok": 6} and len(bench.server.bodies) <= 8
    assert last.get("max_tokens", last.get("max_completion_tokens")) == 16_000
    assert not {"n", "logprobs", "stream"} & set(last)


@pytest.mark.parametrize(
    ("answer", "row"),
    [
        (says([{"type": "thinking"}, {"type": "text", "text": "{}"}]), ("ok", "{}", 1000)),
        (says("half \ud83d", "length"), ("truncated", "half ?", 16_000)),
        (says(None, "length"), ("truncated", "", 16_000 + 32_000)),
        (Answer({"choices": [{"message": {"content": "{}"}}]}), ("ok", "{}", None)),
        (fails(400, "flagged", "content_filter"), ("refused", None, 0)),
    ],
)
def test_odd_replies_are_kept(bench, answer, row):
    bench.server.respond = lambda body, tries: answer
    bench.generate(1, repairs=0)
    assert bench.rows("SELECT status, reply, completion_tokens FROM generations") == [row]
    assert json.loads(bench.rows("SELECT prompt FROM generations")[0][0]) == bench.server.bodies[0]["messages"]


def test_replies_under_way_at_a_stop_are_waited_for(bench):
    def respond(body, tries):
        with bench.server.guard:
            arrivals.append(body["seed"])
            place = len(arrivals)
        if place == 8:
            return fails(429, "You exceeded your quota", "insufficient_quota")
        time.sleep(1)  # Much longer than the grace at the end of a run.
        return says(bench.good(body))

    arrivals = []
    bench.server.respond = respond
    with pytest.raises(FatalError, match="quota"):
        bench.generate(10, concurrency=4, repairs=0)
    assert bench.statuses() == {"ok": 7, "pending": 3}


def test_configs_that_always_fail_are_no_outage_and_do_not_block_a_rerun(bench, monkeypatch):
    monkeypatch.setattr(client, "_FAILURES_IN_AN_OUTAGE", 3)
    broken = set()

    def respond(body, tries):
        if len(bench.server.bodies) <= 12 and len(bench.server.bodies) % 2:
            broken.add(body["seed"])
        return fails(500) if body["seed"] in broken else says("{}")

    bench.server.respond = respond
    for worlds in (12, 16):
        bench.generate(worlds, concurrency=1, retries=0, repairs=0)
    assert bench.statuses() == {"ok": 10, "failed": 6}


def test_a_server_that_takes_requests_and_answers_none_stops_the_run(bench, monkeypatch):
    monkeypatch.setattr(client, "OUTAGE_SECONDS", 0.3)
    bench.server.respond = lambda body, tries: bench.server.hang()
    with pytest.raises(FatalError, match="answered nothing"):
        bench.generate(4, concurrency=2, timeout=0.2)
    assert len(bench.server.bodies) <= 4
    bench.server.respond = lambda body, tries: says(bench.good(body))
    bench.generate(4)
    assert bench.statuses() == {"ok": 4}
