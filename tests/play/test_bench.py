import json
import math
import random
import shutil
from collections import Counter

import msgspec
import pytest

import narrative_assets as na
from narrative_assets.engine.outcomes import wilson_interval
from narrative_assets.evaluation.bench.run import estimate_bench
from narrative_assets.evaluation.bench.sample import sample_questions
from narrative_assets.evaluation.play.chat import ChatPlay
from narrative_assets.evaluation.tasks import Task, messages
from narrative_assets.llm import client
from narrative_assets.llm.reasoning import DEFAULT_ROOM
from narrative_assets.store.schema.bench import BENCH_RESULTS
from narrative_assets.store.table_store import TableStore
from narrative_assets.viewer.report import summarize
from tests import stories as s
from tests.models.provider import Provider, counted, fails, says
from tests.test_readme import COMMANDS


def task(world, kind, answer):
    story, name = f"In world {world} the {kind} is {answer}.", f"{world}-{kind}"
    return Task(
        f"{name}-{answer}", name, f"w{world}", "test", kind, "easy", story, "Which?", ("x", "y"), answer, (), ()
    )


TASKS = [task(world, kind, answer) for world in range(3) for kind in ("event", "belief") for answer in "AB"]
RIGHT = {messages(each)[0]["content"]: each.answer for each in TASKS}


@pytest.fixture(scope="module")
def cistern_store(tmp_path_factory, samples):
    store = na.Store.create(tmp_path_factory.mktemp("cistern"), rubric=na.Rubric(threshold=0), progress=False)
    store.add(samples / "cistern.json")
    return store.path


class Run:
    """A store of one world, a file of twelve tasks, and a server that knows their answers and takes first options."""

    def __init__(self, home, file):
        self.home, self.server = home, Provider(lambda body, tries: says(self.reply(body["messages"])))
        self.flags = {"name": "openai", "model": "m", "base_url": self.server.url, "tasks": str(file), "split": "all"}

    def reply(self, chat):
        return f"Answer: {RIGHT.get(chat[0]['content'], 1)}"

    def __call__(self, **flags):
        scores = na.Store.open(self.home, progress=False).bench(**self.flags | flags)
        return {row["kind"]: row for row in scores.to_dicts()}

    def rows(self, query):
        return na.Store.open(self.home).sql(query).rows()


@pytest.fixture
def run(home, cistern_store, tmp_path, monkeypatch):
    shutil.copytree(cistern_store, home)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(client, "FIRST_BACKOFF", 0.001)
    monkeypatch.setattr(client, "GRACE", 0.3)
    (tmp_path / "tasks.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(TASKS))
    made = Run(home, tmp_path / "tasks.jsonl")
    yield made
    made.server.close()


def test_a_model_is_scored_beside_its_controls_and_a_rerun_asks_nothing(run):
    scores = run()
    assert list(scores) == ["belief", "event", "questions", "play"]
    figures = ("items", "worlds", "score", "random", "majority", "oracle")
    assert [scores["questions"][name] for name in figures] == [12, 3, 1, 0.5, 0.5, 1]
    # A fixed way of playing ends in one place, which is the goal of one of the three plays.
    assert [scores["play"][name] for name in figures] == pytest.approx([3, 1, 1 / 3, 1 / 3, 1 / 3, 1])
    plays = run.rows("SELECT expected, answer, moves, regrets FROM bench_results WHERE kind = 'play' ORDER BY 1")
    assert [(goal, ending, sum(regrets)) for goal, ending, _, regrets in plays] == [
        ("exile", "exile", 0),
        ("garden", "exile", 1),
        ("ration", "exile", 1),
    ]
    assert s.replay(s.load(s.cistern()), plays[0][2]).encounter == "exile"
    sent = len(run.server.bodies)
    assert not any("logprobs" in body or "gauge_o0" in str(body) for body in run.server.bodies)
    assert estimate_bench(TableStore.open(run.home), run.flags).requests == sent
    assert (run()["play"]["run"], len(run.server.bodies)) == (scores["play"]["run"], sent)
    joined = "SELECT count(*) FROM requests WHERE request_id IN (SELECT unnest(request_ids) FROM bench_results)"
    assert run.rows(joined) == [(sent,)]
    with TableStore.open(run.home).connect() as connection:
        [section] = (each for each in summarize(connection) if each.name == "bench")
    assert [row[2] for row in section.rows] == list(scores)


@pytest.mark.parametrize("tag", ["think", "thinking"])
def test_a_player_that_follows_the_witness_wins_every_play(run, tag):
    world, best = s.load(s.cistern()), {}
    for goal, chance in na.explore(world).chances.items():
        play = ChatPlay(world, goal)
        opening = play.message
        for turn, option in enumerate(chance.witness):
            best[opening, turn] = str(play.info["options"].index(option) + 1)
            play.answer(best[opening, turn])
    run.reply = lambda chat: f"<{tag}>Answer: 9</{tag}>" + best[chat[0]["content"], len(chat) // 2]
    assert run(questions=0)["play"]["score"] == 1
    assert "<think" not in str(run.server.bodies)


def test_an_unreadable_reply_scores_nothing_and_a_failed_request_is_left_out_until_a_rerun(run):
    def respond(body, tries):
        asked = body["messages"][0]["content"]
        if "world 0" in asked and not tries:
            return fails(500)
        return says("Let me", "length") if "world 1" in asked else counted(says(RIGHT.get(asked, "")), completion=1)

    run.server.respond = respond
    first, second = run(retries=0), run(retries=0)
    counts = ("items", "failed", "unreadable", "score")
    assert [first["questions"][name] for name in counts] == [8, 4, 4, 0.5]
    assert [second["questions"][name] for name in counts] == pytest.approx([12, 0, 4, 2 / 3])
    assert [second["play"][name] for name in counts] == [3, 0, 3, 0]
    statuses = dict(run.rows("SELECT status, count(*) FROM bench_results GROUP BY ALL"))
    assert statuses == {"ok": 8, "truncated": 4, "unparsed": 3}


def test_the_cap_stops_a_run_which_keeps_what_it_has(run):
    priced = {"prices": {"m": {"input": 0, "output": 1000}}, "plays": 0, "concurrency": 1}
    with pytest.raises(na.NarrativeError, match="The cap of 5 is reached"):
        run(max_cost=5, **priced)
    assert run.rows("SELECT items, failed FROM bench_scores WHERE kind = 'questions'") == [(5, 7)]
    assert (run(max_cost=12, **priced)["questions"]["items"], len(run.server.bodies)) == (12, 12)


def test_a_run_without_any_reply_is_an_error_and_leaves_no_score(run):
    run.server.respond = lambda body, tries: fails(500, "out of memory")
    with pytest.raises(na.NarrativeError, match=r"Every request to m failed.*out of memory"):
        run(retries=0, plays=0, questions=2)
    assert run.rows("FROM bench_scores") == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"name": None}, "needs a chat model"),
        ({"questions": 0, "plays": 0}, "nothing to ask"),
        ({"plays": -1}, "plays"),
        ({"mode": "prose"}, "unknown field `mode`"),
        ({"split": "tset"}, "no split 'tset'"),
        ({"where": "no_such_column"}, "Cannot select"),
        ({"where": "false"}, "has an ending to play for"),
        ({"where": "false", "tasks": None}, "gives a question"),
        ({"kinds": ["evnt"]}, "Choose from belief, event"),
        ({"kinds": ["evnt"], "tasks": None}, "no kind of task 'evnt'"),
        ({"tasks": "missing.jsonl"}, "Cannot read tasks"),
        ({"tasks": "missing.parquet"}, "Cannot read tasks"),
        ({"tasks": __file__}, "Cannot read tasks"),
        ({"tasks": str(s.DATA)}, "is a folder"),
        ({"tasks": str(s.DATA / "samples/cistern.json")}, "not a row of"),
        ({"max_cost": 1}, "prices"),
    ],
)
def test_a_mistake_is_named_before_any_request(run, flags, words):
    with pytest.raises(na.NarrativeError, match=words):
        run(**flags)
    assert not run.server.bodies


def test_a_sample_is_spread_over_worlds_and_kinds_in_whole_pairs():
    def sample(count):
        return list(sample_questions((TASKS[:4], TASKS[4:8], TASKS[8:]), count))

    assert [each.group for each in sample(7)[::2]] == ["0-event", "1-belief", "2-event", "0-belief"]
    assert (sample(7)[:4], Counter(sample(99))) == (sample(4), Counter(TASKS))


def test_an_interval_counts_a_world_once_if_its_items_stand_or_fall_together(run):
    store, chance = TableStore.open(run.home), random.Random(0)
    scores = {
        "apart": [(n, n < 30) for n in range(40)],
        "together": [(n // 4, n < 20) for n in range(40)],
        "perfect": [(n // 4, 1) for n in range(40)],
    }
    for n in range(300):
        odds = [chance.betavariate(1, 1) for _ in range(30)]
        scores[str(n)] = [(world, chance.random() < p) for world, p in enumerate(odds) for _ in range(6)]
    rows = (
        {"run": name, "kind": "play", "world_id": str(world), "score": float(won)}
        for name, items in scores.items()
        for world, won in items
    )
    store.write(BENCH_RESULTS, "made-up", BENCH_RESULTS.frame(rows))
    found = {name: (low, high) for name, low, high in run.rows("SELECT run, low, high FROM bench_scores")}
    for name, hits, trials in (("apart", 30, 40), ("together", 5, 10), ("perfect", 10, 10)):
        assert found.pop(name) == pytest.approx(wilson_interval(hits, trials))
    covered = sum(low <= 0.5 <= high for low, high in found.values()) / 300
    assert abs(covered - 0.95) < 3 * math.sqrt(0.95 * 0.05 / 300)


def test_the_readmes_command_asks_the_stores_own_questions(copied):
    server = Provider(lambda body, tries: says("Answer: A" if "Question:" in str(body) else "1"))
    try:
        words = (server.url if word.startswith("http://") else word for word in COMMANDS["bench"])
        printed = copied(*words, "-n", 4, "--plays", 1, env={"OPENAI_API_KEY": ""}).stdout
    finally:
        server.close()
    [row] = (line.split() for line in printed.splitlines() if line.startswith("questions"))
    assert (row[1:4], row[6:9]) == (["4", "2", "0.500"], ["0.500", "0.500", "1.000"])
    assert copied.rows("SELECT DISTINCT split FROM bench_results JOIN splits USING (world_id)") == [("test",)]
    assert json.dumps(server.bodies).count("Goal: ") > 1


def test_a_prompt_that_two_items_share_is_bought_once(run, tmp_path):
    twins = [msgspec.structs.replace(each, task_id=f"{each.task_id}-twin", world_id="twin") for each in TASKS[:2]]
    (tmp_path / "tasks.jsonl").write_bytes(msgspec.json.Encoder().encode_lines([*TASKS[:2], *twins]))
    assert (run(plays=0)["questions"]["items"], len(run.server.bodies)) == (4, 2)


def test_room_for_reasoning_makes_another_run_and_counts_in_the_estimate(run):
    few = {"questions": 2, "plays": 0}

    def estimate(**flags):
        return estimate_bench(TableStore.open(run.home), run.flags | few | flags).completion_tokens

    assert (estimate(), estimate(reasoning_tokens=500)) == (2 * 1000, 2 * 1500)
    run.reply = lambda chat: "<think>Hm.</think>Answer: A"
    assert len({run(**few, reasoning_tokens=room)["questions"]["run"] for room in (None, 0, 500)}) == 3
    assert estimate() == 2 * (1000 + DEFAULT_ROOM)


def test_the_servers_settings_can_be_given_to_one_run(run):
    run(questions=2, plays=0, extra_headers={"x-team": "stories"}, context_tokens=8000, batch_queue_tokens=10**6)
    assert [each["x-team"] for each in run.server.headers] == ["stories"] * 2
