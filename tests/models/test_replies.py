"""Replies as hosted providers and open servers send them, and what a run makes of each."""

import pytest

from narrative_assets.llm.backends.completions import read_completion
from narrative_assets.llm.errors import FatalError
from narrative_assets.settings import Price
from tests.models.provider import Answer, counted, fails, says

BROKEN_OFF = '{"title": "A Deb'
# A token costs 0.001 going in and 0.01 coming out, so that the server's usual reply costs 10.7.
PRICES = {"m": {"input": 1000, "output": 10_000}}


def with_choice(answer, **fields):
    return Answer(answer.body | {"choices": [answer.body["choices"][0] | fields]})


def test_a_flagged_prompt_refuses_its_own_config_and_no_other(bench):
    error = {"code": 403, "message": "Your input was flagged", "metadata": {"reasons": ["harassment"]}}
    flagged = Answer({"error": error}, 403)
    bench.server.respond = lambda body, tries: flagged if len(bench.server.bodies) == 1 else says(bench.good(body))
    assert [bench.generate(3, concurrency=1), bench.generate(3)] == [3, 0]
    assert (bench.statuses(), len(bench.server.bodies)) == ({"refused": 1, "ok": 2}, 3)


def test_a_filters_error_under_status_200_is_a_refusal_and_is_not_retried(bench):
    bench.server.respond = lambda body, tries: fails(200, "Blocked", "content_filter")
    bench.generate(1)
    assert (bench.statuses(), len(bench.server.bodies)) == ({"refused": 1}, 1)


def test_a_filter_that_quotes_the_prompt_changes_no_later_request(bench):
    bench.server.respond = lambda body, tries: fails(400, "Blocked: 'the poisoned seed'", "content_filter")
    bench.generate(2, concurrency=1)
    assert bench.statuses() == {"refused": 2} and ["seed" in body for body in bench.server.bodies] == [True, True]


@pytest.mark.parametrize(
    "broken",
    [
        with_choice(says(BROKEN_OFF, "error"), error={"code": 502, "message": "the provider hung up"}),
        says(BROKEN_OFF, "abort"),
    ],
    ids=["the upstream fails", "the server restarts"],
)
def test_a_reply_that_breaks_off_is_paid_for_and_retried_without_using_a_repair(bench, broken):
    bench.server.respond = lambda body, tries: says(bench.good(body)) if tries else broken
    bench.generate(1, prices=PRICES)
    first, second = bench.server.bodies
    assert first == second
    assert bench.rows("SELECT status, repair, reply, cost FROM generations") == [("ok", 0, bench.good(first), 21.4)]
    assert bench.rows("SELECT status FROM requests ORDER BY received") == [("failed",), ("ok",)]


@pytest.mark.parametrize("batch_api", [False, True])
def test_a_rate_limit_under_status_200_uses_no_retry_and_none_of_the_cap(bench, batch_api):
    throttled = Answer({"error": {"code": 429, "message": "Try again shortly"}})
    bench.server.respond = lambda body, tries: throttled if tries < 2 else says(bench.good(body))
    # The cap has room for a single request at its most.
    free_input = {"m": {"input": 0, "output": 1000}}
    bench.generate(1, retries=0, prices=free_input, max_tokens=1000, max_cost=1, batch_api=batch_api)
    assert bench.rows("SELECT status, cost FROM generations") == [("ok", 0.5 if batch_api else 1)]


@pytest.mark.parametrize(
    ("counts", "cached_input", "billed"),
    [
        ({"total_tokens": 9700, "completion_tokens_details": {"reasoning_tokens": 8000}}, None, (9000, 90.7)),
        ({"total_tokens": 1700, "completion_tokens_details": {"reasoning_tokens": 800}}, None, (1000, 10.7)),
        ({"prompt_tokens_details": {"cached_tokens": 500}}, 100, (1000, 10.25)),
        ({"prompt_tokens_details": {"cached_tokens": 500}}, None, (1000, 10.7)),
        ({"prompt": 700.0, "completion": 1000.0}, None, (1000, 10.7)),
    ],
    ids=["reasoning counted apart", "reasoning counted within", "cached input", "no cached price", "floats"],
)
def test_a_reply_is_billed_as_the_provider_bills_it(bench, counts, cached_input, billed):
    bench.server.respond = lambda body, tries: counted(says(bench.good(body)), **counts)
    bench.generate(1, prices={"m": PRICES["m"] | {"cached_input": cached_input}})
    ((status, *row),) = bench.rows("SELECT status, completion_tokens, cost FROM generations")
    assert status == "ok" and row == pytest.approx(billed)


def test_reasoning_that_is_counted_apart_counts_against_the_cap(bench):
    bench.server.respond = lambda body, tries: counted(says("{}"), total_tokens=11_700)
    with pytest.raises(FatalError, match="cap of 40"):
        bench.generate(9, concurrency=1, repairs=0, prices={"m": {"input": 0, "output": 1000}}, max_cost=40)
    assert bench.rows("SELECT sum(cost) FROM requests") == [(11,)], "the next could cost 32 with its reasoning"


def test_a_cached_price_above_the_usual_one_is_refused():
    with pytest.raises(ValueError, match="cached_input"):
        Price(input=1, output=2, cached_input=3)


def test_a_draft_in_the_reasoning_field_is_the_answer(bench):
    bench.server.respond = lambda body, tries: says(None, reasoning_content=bench.good(body))
    bench.generate(1)
    assert bench.rows("SELECT status, reply FROM generations") == [("ok", bench.good(bench.server.bodies[0]))]


def test_reasoning_that_uses_the_whole_limit_is_cut_off_and_the_advice_names_that_limit(bench):
    spent = fails(400, "Could not finish the message because max_tokens or model output limit was reached.")
    bench.server.respond = lambda body, tries: spent if body["max_tokens"] < 20_000 else says(bench.good(body))
    assert [bench.generate(1, max_tokens=3000), bench.generate(1, max_tokens=3000)] == [1, 0]
    ((status, error),) = bench.rows("SELECT status, error FROM generations")
    assert status == "truncated" and "at 19,000 tokens; set reasoning_tokens above 16,000" in error
    bench.generate(1, max_tokens=3000, reasoning_tokens=17_000)
    assert bench.statuses() == {"ok": 1}
    assert [body["max_tokens"] for body in bench.server.bodies] == [3000, 19_000, 20_000]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (counted(says(BROKEN_OFF, "length"), 1096, 3000), "4,096 with the prompt; raise its context length"),
        (says(None, reasoning_content="I should begin with a title."), "all in the reasoning field"),
        (says(BROKEN_OFF, "overheated"), 'finish_reason "overheated"'),
        (Answer({"choices": []}), "no chat completion"),
    ],
    ids=["the context ends first", "only thoughts", "an unknown finish", "an odd body"],
)
def test_a_reply_that_is_no_answer_has_its_cause_named_and_a_rerun_asks_again(bench, answer, cause):
    bench.server.respond = lambda body, tries: answer if len(bench.server.bodies) > 1 else says("{}")
    bench.generate(2, retries=1, repairs=0, concurrency=1)
    ((status, error, reply),) = bench.rows("SELECT status, error, reply FROM generations WHERE status != 'ok'")
    assert (status, reply) == ("failed", None) and cause in error
    bench.server.respond = lambda body, tries: says("{}")
    assert bench.generate(2, repairs=0) == 1 and bench.statuses() == {"ok": 2}


@pytest.mark.parametrize(
    "body",
    [
        b'{"choices": [{"message": {"content": "{}"}, "finish_reason": "tool_calls"}]}',
        b'{"choices": [{"message": {"content": "{}"}, "finish_reason": null}]}',
        b'{"choices": [{"message": {"content": "{}"}, "finish_reason": ""}]}',
        b'{"choices": [{"message": {"content": "{}"}, "finish_reason": 1}]}',
        b'{"choices": [{"message": {"content": "{}"}, "finish_reason": "stop"}], "error": "lost"}',
        b'{"choices": [{"message": {"content": null}, "finish_reason": "stop"}]}',
        b'{"choices": [{"message": {"content": 7}, "finish_reason": "stop"}]}',
        b'{"choices": [{"finish_reason": "stop"}]}',
        b'{"choices": [{"delta": {"content": "{}"}}]}',
        b'{"choices": [null]}',
        b"[]",
        b"",
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_no_odd_body_is_an_answer(body):
    reply = read_completion(body.decode(), 100)
    assert reply is None or (reply.status == "aborted" and reply.error)


@pytest.mark.parametrize(
    "answer",
    [
        fails(400, "You have reached your specified API usage limits. Access returns next month."),
        fails(429, "Not now", "enforced_spend_limit_reached"),
        Answer({"error": {"code": 402, "message": "Buy more credits"}}),
    ],
    ids=["as a 400", "as a 429", "under status 200"],
)
def test_a_spending_limit_stops_the_run_at_once(bench, answer):
    bench.server.respond = lambda body, tries: answer
    with pytest.raises(FatalError, match="quota"):
        bench.generate(5, concurrency=1)
    assert (len(bench.server.bodies), bench.statuses()) == (1, {"pending": 5})


def test_no_length_is_sent_in_a_schema_and_a_server_that_rejects_bounds_gets_the_rest(bench):
    def respond(body, tries):
        return fails(400, "schema: 'minItems' is not supported") if "minItems" in str(body) else says(bench.good(body))

    bench.server.respond = respond
    bench.generate(1)
    first, second = (str(body["response_format"]) for body in bench.server.bodies)
    assert "Length" not in first and "scenes" in second and bench.statuses() == {"ok": 1}
