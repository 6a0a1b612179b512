"""na.Store, and what users can plug into it."""

import json
from functools import partial

import dagster as dg
import numpy as np
import polars as pl
import pytest

import narrative_assets as na
from dagster_defs import build_definitions
from narrative_assets.pipeline import graph
from narrative_assets.pipeline.stage import Stage
from narrative_assets.quality.custom import rubric_fingerprint
from narrative_assets.store.schema import TABLES
from narrative_assets.store.table_store import TableStore
from tests import stories as s


class Copier:
    name, model = "copier", "mine"

    def __init__(self, fingerprint="1", breaks_at=None):
        self.fingerprint, self.breaks_at, self.asked = fingerprint, breaks_at, []

    def write(self, tasks, context):
        for task in tasks:
            self.asked.append(task.config.config_id)
            if task.config.config_id == self.breaks_at:
                raise OSError("the line went dead")
            story = s.cistern() | {"storyworld_title": f"{self.fingerprint} {task.config.config_id}"}
            yield task.fail("busy") if self.breaks_at == "all" else task.answer(story, cost=0.25)


@pytest.fixture
def store(home):
    return na.Store.create(str(home), progress=False)


def test_build_gives_the_rows_of_the_command(built, home):
    na.Store.create(home, seed=7, batch_size=60).build(worlds=70)
    ours, theirs = TableStore.open(home), TableStore.open(built.home)
    for table in TABLES:
        assert ours.parts(table) == theirs.parts(table)
        assert all(ours.read(table, part).equals(theirs.read(table, part)) for part in ours.parts(table)), table.name


def test_a_store_is_queried_walked_searched_and_exported(built, tmp_path):
    store = na.Store.open(built.home)
    rows = store.sql("SELECT world_id, title FROM worlds WHERE config_id < ? ORDER BY config_id", [3])
    assert isinstance(rows, pl.DataFrame) and store.sql("best_worlds").height
    assert [world.id for world in store.worlds(where="config_id < 3")] == rows["world_id"].to_list()
    assert (store.world(rows["world_id"][0][:8]).title, sum(1 for _ in store.worlds())) == (rows["title"][0], 70)
    assert store.search(like=next(store.worlds()), k=1)[0].world_id == rows["world_id"][0]
    assert store.export("worlds", tmp_path / "out", where="config_id < 3", format="parquet").rows
    assert [(each.batch, each.state) for each in store.status().batches] == [("0000", "complete"), ("0001", "partial")]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda store: store.sql("SELECT nonsense FROM worlds"), "nonsense"),
        (lambda store: store.worlds(where="nonsense"), "nonsense"),
        (lambda store: store.world("0123456789abcdef"), "no world"),
        (lambda store: store.world(3), "is a string"),
        (lambda store: store.world(pl.Series(["0123456789abcdef"])), "is a string"),
        (lambda store: na.Store.open(store.path, rubric={"threshold": 3}), "na.Rubric"),
        (lambda store: store.build(worlds="20"), "whole number"),
        (lambda store: store.build(accepted=0), "whole number"),
        (lambda store: store.build(1, writer="nobody"), "procedural, openai"),
        (lambda store: store.build(1, writer=Copier), "is no writer"),
        (lambda store: store.build(1, writer=Copier(), temperature=1), "takes no settings"),
        (lambda store: store.build(1, writer="openai", model="m", temprature=1), "temprature"),
        (lambda store: store.add("no-such-folder"), "no-such-folder"),
        (lambda store: store.export("novels", "out"), "sft"),
        (lambda store: store.export("sft", "out", split="dev"), "validation"),
        (lambda store: na.Store.open(store.path / "nowhere"), "no store"),
    ],
)
def test_a_mistake_is_named(built, call, words):
    with pytest.raises(na.NarrativeError, match=words):
        call(na.Store.open(built.home))


def test_numpy_numbers_and_paths_serve_as_settings(home):
    store = na.Store.create(home, seed=np.int64(7), progress=False)
    store.build(np.int64(2), accepted=np.int64(1))
    model = {"model": home / "m", "base_url": "http://127.0.0.1:9/v1", "temperature": np.float64(0.5)}
    assert (store.sql("FROM corpus").height, store.estimate(np.int64(1), writer="openai", **model).configs) == (1, 1)


def test_files_are_added_and_building_goes_on_until_enough_pass(store, samples):
    store.add(samples / "cistern.json")
    store.build(accepted=2)
    assert store.sql("SELECT writer, count(*) FROM corpus GROUP BY 1 ORDER BY 1").rows() == [
        ("import", 1),
        ("procedural", 2),
    ]


def test_a_writer_is_asked_once_for_each_fingerprint_and_loses_nothing_to_an_error(store):
    broken, mended, again, changed = Copier(breaks_at=2), Copier(), Copier(), Copier("2")
    with pytest.raises(OSError, match="went dead"):
        store.build(3, writer=broken)
    assert store.estimate(3, writer=mended).configs == 1
    for writer in (mended, again, changed):
        store.build(3, writer=writer)
    assert [writer.asked for writer in (mended, again, changed)] == [[2], [], [0, 1, 2]]
    query = "SELECT writer, model, count(*), sum(cost), count(DISTINCT recipe) FROM generations GROUP BY ALL"
    assert store.sql(query).rows() == [("copier", "mine", 6, 1.5, 2)]
    assert store.sql("FROM worlds").height == 6


def test_a_failed_task_is_offered_again(store):
    with pytest.raises(na.NarrativeError, match="busy"):
        store.build(1, writer=Copier(breaks_at="all"))
    store.build(1, writer=Copier())
    assert store.sql("SELECT attempt, status FROM generations").rows() == [(0, "failed"), (1, "ok")]


def test_a_score_is_weighted_and_a_gate_rejects():
    story = json.dumps(s.cistern())
    plain = na.judge(story)
    rubric = na.Rubric(scores=[na.Score("half", lambda world, brief: 0.5, weight=2)])
    assert na.judge(story, rubric=rubric).reward == pytest.approx(plain.reward + 1)
    assert na.judge("No.", rubric=rubric).scores["half"] == 0
    gated = na.judge(story, rubric=na.Rubric(gates=[na.Gate("dry", lambda world, brief: "it has water in it")]))
    assert (gated.accepted, gated.rejection, gated.reward <= 3) == (False, "dry: it has water in it", True)
    for function, words in ((lambda world, brief: 2, "from 0 to 1"), (lambda world, brief: 1 / 0, "ZeroDivision")):
        with pytest.raises(na.NarrativeError, match=words):
            na.judge(story, rubric=na.Rubric(scores=[na.Score("odd", function)]))
    with pytest.raises(ValueError, match="name of its own"):
        na.Rubric(scores=[na.Score("prose", len)])


def test_a_changed_score_judges_again_and_asks_no_writer(store):
    def values(function):
        scored = na.Store.open(store.path, rubric=na.Rubric(scores=[na.Score("mine", function)]), progress=False)
        was_behind = bool(scored.status().batches) and scored.status().batches[0].behind
        scored.build(1, writer=writer)
        return was_behind, scored.sql("SELECT value FROM custom_scores").rows()

    writer = Copier()
    assert values(lambda world, brief: 0.25) == (False, [(0.25,)])
    assert values(lambda world, brief: 0.25) == (None, [(0.25,)])
    assert values(lambda world, brief: 0.75) == ("validated_corpus", [(0.75,)])
    assert writer.asked == [0]


def test_a_score_is_known_by_what_is_bound_to_it():
    def above(least):
        return lambda world, brief: float(len(world.encounters) > least)

    functions = (above(1), above(2), partial(above(1)), partial(above(2)), above(1))
    found = [rubric_fingerprint(na.Rubric(scores=[na.Score("size", function)])) for function in functions]
    assert (len(set(found)), found[0]) == (4, found[-1])


def test_a_stage_that_joins_the_list_is_built_shown_repaired_and_an_asset(store, request):
    def mark(store, batch):
        return store.root / f"{batch}.mark"

    stage = Stage(
        "marks",
        "A file for each batch.",
        lambda context: mark(context.store, context.batch).write_text("x"),
        deps=("validated_corpus",),
        is_current=lambda store, batch: mark(store, batch).exists(),
    )
    graph.STAGES.append(stage)
    request.addfinalizer(graph.STAGES.pop)
    store.build(1)
    (store.path / "0000.mark").unlink()
    assert store.status().batches[0].behind == "marks"
    assert (store.repair(), store.status().batches[0].behind) == (1, None)
    job = build_definitions(store.path).resolve_job_def("build_batch")
    assert dg.AssetKey("marks") in job.asset_layer.executable_asset_keys


def test_every_stage_comes_after_those_that_it_reads():
    names = [stage.name for stage in graph.STAGES]
    assert all(set(stage.deps) <= set(names[:place]) for place, stage in enumerate(graph.STAGES))
