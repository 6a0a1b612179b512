"""A model that reasons before it answers, with the default settings."""

import json
from random import Random

import pytest

from narrative_assets.evaluation.review import review
from narrative_assets.pipeline.dry_run import estimate
from narrative_assets.store.schema.reviews import CRITERIA
from tests.models.novelist import novelist, sentence
from tests.models.provider import counted, fails, says
from tests.stages import judge_batch

THOUGHTS = "Let me ponder {this} for a while."


def thinker(answer, style="field", needs=5000):
    """A server whose model takes `needs` tokens of the limit before it gives `answer(body)`."""

    def respond(body, tries):
        done = body["max_tokens"] > needs
        text, finish = (answer(body), "stop") if done else ("", "length")
        spent = min(needs + 50, body["max_tokens"])
        if style == "tags":
            return counted(says(f"<think>{THOUGHTS}" + f"</think>\n{text}" * done, finish), completion=spent)
        if style == "field":
            return counted(says(text, finish, reasoning_content=THOUGHTS), completion=spent)
        details = {"reasoning_tokens": min(needs, spent)} if style == "count" else {}
        return counted(says(text, finish), completion=spent, completion_tokens_details=details)

    return respond


def passage(body):
    return sentence(Random(body["seed"]), "She") + " " + sentence(Random(body["seed"] + 1), "He")


def scene(body):
    return novelist(body).body["choices"][0]["message"]["content"]


def limits(bench):
    return [body["max_tokens"] for body in bench.server.bodies]


@pytest.mark.parametrize(
    ("mode", "style"),
    [
        ("draft", "count"),
        ("raw", "field"),
        ("prose", "tags"),
        ("prose", "hidden"),
        ("scenes", "field"),
        ("scenes", "tags"),
    ],
)
def test_every_mode_gives_a_story_and_a_rerun_buys_nothing(bench, mode, style):
    answer, needs = {"prose": (passage, 5000), "scenes": (scene, 5000)}.get(mode, (bench.good, 20_000))
    bench.server.respond = thinker(answer, style, needs)
    bench.generate(1, mode=mode)
    bought = len(bench.server.bodies)
    ((status, reply),) = bench.rows("SELECT status, reply FROM generations WHERE attempt = 0")
    assert status == "ok" and "ponder" not in reply and json.loads(reply)["scenes"]
    ((wasted,),) = bench.rows("SELECT count(*) FROM requests WHERE status = 'failed'")
    # Only requests that were under way before the first reply go without room, unless the server shows no reasoning.
    assert wasted == bought / 2 if style == "hidden" else 1 <= wasted <= 8
    bench.generate(1, mode=mode)
    assert len(bench.server.bodies) == bought


def test_a_review(bench):
    bench.generate(1)
    judge_batch(bench.store, "0000")
    verdict = json.dumps({name: {"quote": "", "reason": "", "score": 4} for name in CRITERIA})
    bench.server.respond = thinker(lambda body: verdict, "tags", needs=15_000)
    flags = {"name": "openai", "model": "m", "base_url": bench.server.url, "where": "true", "plays": 1}
    assert review(bench.store, flags).select("status", "score").rows() == [("ok", 4)]


def test_the_store_remembers_that_a_model_reasons_and_the_estimate_allows_for_it(bench):
    bench.server.respond = thinker(bench.good)
    before = estimate(bench.store, bench.writer(repairs=0), 1).most.completion_tokens
    bench.generate(1)
    after = estimate(bench.store, bench.writer(repairs=0), 2).most.completion_tokens
    bench.generate(2)
    bench.generate(1, model="another")
    assert (before, after, limits(bench)) == (16_000, 32_000, [16_000, 32_000, 16_000])


@pytest.mark.parametrize(("room", "sent", "status"), [(0, [1000], "truncated"), (6000, [7000], "ok")])
def test_room_that_is_set_is_all_that_a_request_gets(bench, room, sent, status):
    bench.server.respond = thinker(bench.good)
    bench.generate(1, max_tokens=1000, reasoning_tokens=room)
    assert (limits(bench), bench.statuses()) == (sent, {status: 1})


def test_the_room_shrinks_to_what_the_server_takes(bench):
    think = thinker(bench.good, needs=2000)
    too_long = fails(400, "This model's maximum context length is 8192 tokens.")
    bench.server.respond = lambda body, tries: too_long if body["max_tokens"] > 5000 else think(body, tries)
    bench.generate(2, max_tokens=1000, concurrency=1)
    assert bench.statuses() == {"ok": 2} and 2000 < limits(bench)[-1] <= 5000


def test_a_model_that_does_not_reason_is_held_to_the_limit(bench):
    bench.server.respond = lambda body, tries: says("On and on", "length")
    bench.generate(2, max_tokens=50, concurrency=1)
    assert (limits(bench), bench.statuses()) == ([50, 50], {"truncated": 2})


def test_a_batch_job_that_lacked_room_is_followed_by_one_that_has_it(bench):
    bench.server.respond = thinker(bench.good)
    bench.generate(2, max_tokens=1000, batch_api=True)
    assert (len(bench.server.jobs), limits(bench), bench.statuses()) == (2, [1000, 1000, 17_000, 17_000], {"ok": 2})
