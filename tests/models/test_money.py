"""The cap on spending, the Batch API, estimates, and asking for a number of accepted worlds."""

import statistics
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.writers.registry import make_writer
from narrative_assets.llm.backends import batch as batch_api
from narrative_assets.llm.errors import FatalError, JobStillOpen
from narrative_assets.pipeline.build import steps_toward
from narrative_assets.pipeline.dry_run import estimate
from narrative_assets.pipeline.stages.configs import fill_configs
from narrative_assets.pipeline.stages.generate import generate
from narrative_assets.store.schema.generation import GENERATIONS
from tests.models.provider import Answer, fails, says
from tests.stages import judge_batch

# Each of the server's replies costs 1, and at this limit a request may cost 2.
PRICED = {"prices": {"m": {"input": 0, "output": 1000}}, "max_tokens": 2000, "repairs": 0}


def test_the_cap_holds_across_concurrent_runs_and_can_be_raised(bench):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(bench.generate, 20, batch, max_cost=15, **PRICED) for batch in ("0000", "0001", "0002")]
    assert all("cap of 15" in str(run.exception()) for run in runs)
    assert len(bench.server.bodies) == 14
    assert bench.rows("SELECT sum(cost) FROM generations") == [(14,)]
    with pytest.raises(FatalError):
        bench.generate(20, "0003", max_cost=18, **PRICED)
    assert len(bench.server.bodies) == 17


@pytest.mark.parametrize(
    ("answer", "sent"),
    [(Answer({"choices": [{"message": {"content": "{}"}}]}), 3), (Answer(says("{}").body, short=True), 3)],
    ids=["no usage", "lost reply"],
)
def test_what_may_have_been_billed_counts_at_its_most(bench, answer, sent):
    bench.server.respond = lambda body, tries: answer
    with pytest.raises(FatalError, match="cap"):
        bench.generate(10, max_cost=6, **PRICED)
    assert len(bench.server.bodies) == sent


def test_requests_left_by_an_interrupted_run_count_and_hold_up_nothing(bench):
    bench.server.respond = lambda body, tries: bench.server.hang()
    _interrupt(bench, 2, lambda: len(bench.server.bodies) == 2, **PRICED)
    bench.server.respond = lambda body, tries: says("{}")
    with pytest.raises(FatalError, match="cap"):
        bench.generate(5, max_cost=7, **PRICED)
    assert bench.statuses() == {"ok": 2, "pending": 3}


def test_whole_and_fractional_prices_give_one_column_type(bench):
    for batch, price in (("0000", 9), ("0001", 9.5)):
        bench.generate(1, batch, prices={"m": {"input": 0, "output": price}})
    assert bench.rows("SELECT cost FROM generations ORDER BY batch") == [(0.009,), (0.0095,)]
    assert bench.store.read(GENERATIONS, "0000").schema == bench.store.read(GENERATIONS, "0001").schema


def _interrupt(bench, worlds, when, **settings):
    def progress(done, total):
        if when():
            raise KeyboardInterrupt

    fill_configs(bench.store, "0000", worlds)
    with pytest.raises(KeyboardInterrupt):
        generate(bench.store, "0000", progress, bench.writer(**settings))


def test_batch_replies_are_joined_by_id_at_half_price_and_split_at_the_limit(bench, monkeypatch):
    monkeypatch.setattr(batch_api, "MAX_REQUESTS", 4)
    bench.server.respond = lambda body, tries: says(body["messages"][-1]["content"])
    bench.generate(10, batch_api=True, **PRICED)
    assert len(bench.server.jobs) == 3
    query = "SELECT count(*), sum(cost) FROM generations JOIN configs USING (config_id) WHERE contains(reply, setting)"
    assert bench.rows(query) == [(10, 5)]
    assert not list((bench.home / "journal").glob("*.jobs.json"))


def test_an_expired_job_keeps_what_it_finished_and_the_rest_goes_into_another(bench):
    bench.server.finish = lambda lines: ("expired", lines[:4]) if len(lines) == 6 else ("completed", lines)
    bench.server.respond = lambda body, tries: fails(500) if len(bench.server.bodies) == 1 else says("{}")
    bench.generate(6, batch_api=True, **PRICED)
    assert bench.statuses() == {"ok": 6} and len(bench.server.bodies) == 7


@pytest.mark.parametrize("rerun", [{"batch_api": True, "max_cost": 5}, {"batch_api": False, "max_tokens": 3000}])
def test_a_rerun_collects_the_open_job(bench, rerun):
    polled = threading.Event()
    bench.server.finish = lambda lines: polled.set() or ("in_progress", [])
    _interrupt(bench, 5, polled.is_set, batch_api=True, **PRICED)
    bench.server.finish = lambda lines: ("completed", lines)
    bench.generate(5, **PRICED | rerun)
    assert (len(bench.server.jobs), len(bench.server.bodies), bench.statuses()) == (1, 5, {"ok": 5})


def test_a_failed_job_stops_the_run_and_frees_its_share_of_the_cap(bench):
    bench.server.finish = lambda lines: ("failed", [])
    with pytest.raises(FatalError, match="batch-0 failed"):
        bench.generate(2, batch_api=True, max_cost=4, **PRICED)
    bench.generate(2, max_cost=4, **PRICED)
    assert bench.statuses() == {"ok": 2}


def test_an_estimate_covers_only_what_is_missing_and_asks_nothing(bench):
    bench.generate(4, **PRICED)
    found = estimate(bench.store, bench.writer(**PRICED), 10)
    assert (found.configs, found.likely.requests, found.most.cost, len(bench.server.bodies)) == (6, 6, 12, 4)
    reply = statistics.mean(len(bench.good(body)) for body in bench.server.bodies)
    assert found.likely.completion_tokens == pytest.approx(6 * reply / 4, rel=0.3)
    assert found.storage_bytes > 6 * 1000
    assert estimate(bench.store, bench.writer(mode="prose"), 2).likely.requests > 40


def test_a_dry_run_makes_no_store(narrative):
    flags = ["--writer", "local", "--model", "none", "--mode", "raw"]
    assert "2 configs are still to be written" in narrative("run", "--worlds", 2, "--dry-run", *flags).stdout
    assert not narrative.home.exists()


def _pursue(bench, goal, most=1000):
    for worlds in steps_toward(bench.store, make_writer(bench.store, bench.writer()), goal, most):
        bench.generate(worlds, repairs=0)
        judge_batch(bench.store, "0000")


def test_a_run_goes_on_until_enough_of_its_own_worlds_pass(bench):
    bench.generate(8, name="procedural")
    bench.server.respond = lambda body, tries: says(bench.good(body) if body["seed"] % 3 == 0 else "No.")
    _pursue(bench, 6)
    asked = len(bench.server.bodies)
    assert 6 <= sum(body["seed"] % 3 == 0 for body in bench.server.bodies) <= 10
    _pursue(bench, 6)
    assert len(bench.server.bodies) == asked


@pytest.mark.parametrize(("most", "words"), [(1000, "Giving up: 0 of 50 .* no-json"), (30, "Short of 20: 0 of 30")])
def test_a_goal_out_of_reach_is_given_up_with_the_reason(bench, most, words):
    bench.server.respond = lambda body, tries: says("No.")
    with pytest.raises(NarrativeError, match=words):
        _pursue(bench, 20, most)


def test_a_job_that_is_collected_without_the_batch_flag_is_counted_once(bench):
    polled = threading.Event()
    bench.server.finish = lambda lines: polled.set() or ("in_progress", [])
    _interrupt(bench, 4, polled.is_set, batch_api=True, max_cost=6, **PRICED)
    bench.server.finish = lambda lines: ("completed", lines)
    # The job's four replies cost 2 in all, which leaves room for three more.
    bench.generate(4, max_cost=4, **PRICED)
    bench.generate(7, max_cost=6, **PRICED)
    assert bench.rows("SELECT count(*), sum(cost) FROM generations") == [(7, 5)]


def test_a_run_that_was_interrupted_before_its_job_was_made_gives_no_pass_to_the_next(bench, monkeypatch):
    with monkeypatch.context() as slow:
        slow.setattr(batch_api, "LINGER", 60)
        _interrupt(bench, 6, lambda: (bench.home / "journal" / "spending.sqlite").exists(), batch_api=True, **PRICED)
    with pytest.raises(FatalError, match="cap"):
        bench.generate(6, batch_api=True, max_cost=2, **PRICED)
    assert bench.rows("SELECT count(*), sum(cost) FROM generations") == [(3, 1.5)]


def test_worlds_bought_before_the_cap_can_be_searched(bench, narrative):
    bench.configure("[writer.prices]\nm = {input = 0, output = 1000}\n")
    stopped = narrative("run", "--worlds", 5, "--max-cost", 3, "--max-tokens", 2000, *bench.flags, status=2)
    assert "cap of 3" in stopped.stderr
    assert len(narrative.json("search", "--arc", "rise")) == len(bench.server.bodies) == 2


def test_a_dry_run_refuses_a_seed_that_the_run_would_refuse(bench, narrative):
    fill_configs(bench.store, "0000", 2)
    assert "seed" in narrative("run", "--worlds", 2, "--seed", 7, "--dry-run", status=2).stderr


@pytest.mark.parametrize(("failures", "status"), [(3, 503), (10, 503), (1, 404)])
def test_a_failing_batch_api_never_puts_a_request_into_a_second_job(bench, monkeypatch, failures, status):
    monkeypatch.setattr(batch_api, "FIRST_POLL", 0.0001)
    bench.server.poll_failures = [fails(status)] * failures
    if failures != 3:
        with pytest.raises(JobStillOpen, match="A rerun picks up"):
            bench.generate(2, batch_api=True, **PRICED)
        assert not bench.server.poll_failures
    bench.generate(2, batch_api=True, **PRICED)
    assert (len(bench.server.jobs), len(bench.server.bodies), bench.statuses()) == (1, 2, {"ok": 2})


def _prompt_tokens(bench):
    return estimate(bench.store, bench.writer(), 1).likely.prompt_tokens


@pytest.mark.parametrize("is_set", [True, False], ids=["set", "learnt from the failed job"])
def test_jobs_stay_within_the_accounts_limit_on_queued_tokens(bench, is_set):
    bench.server.queue_limit = limit = int(2.9 * _prompt_tokens(bench))
    bench.generate(6, batch_api=True, batch_queue_tokens=limit if is_set else None, max_cost=6, **PRICED)
    assert [job["status"] for job in bench.server.jobs.values()] == ["failed"] * (not is_set) + ["completed"] * 3
    assert (len(bench.server.bodies), bench.statuses()) == (6, {"ok": 6})


def test_a_queue_without_room_for_one_request_stops_the_run_and_holds_up_no_rerun(bench):
    bench.server.queue_limit = 10
    with pytest.raises(FatalError, match="no room for one request"):
        bench.generate(2, batch_api=True, max_cost=2, **PRICED)
    bench.server.queue_limit = None
    bench.generate(2, batch_api=True, max_cost=2, **PRICED)
    assert (len(bench.server.bodies), bench.statuses()) == (2, {"ok": 2})
