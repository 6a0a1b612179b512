import json
import os
import shutil
from pathlib import Path

import dagster as dg
import polars as pl
import pytest

from dagster_defs import build_definitions
from dagster_defs.heartbeat import alive, fail_dead_runs
from dagster_defs.instance import dagster_home
from dagster_defs.namespace import Namespace
from narrative_assets.errors import NarrativeError
from narrative_assets.pipeline import schedule as inbox_folder
from narrative_assets.pipeline.schedule import next_batches
from narrative_assets.pipeline.status import batch_status, store_status
from narrative_assets.store import migrations
from narrative_assets.store.files import sweep
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.table_store import TableStore
from tests import stories as s
from tests.stages import judge_batch


def test_status_shows_each_batch(built):
    [status] = built.json("status")
    assert [(each["batch"], each["state"], each["worlds"]) for each in status["batches"]] == [
        ("0000", "complete", 60),
        ("0001", "partial", 10),
    ]
    assert (status["problems"], status["behind"]) == ([], [])


def test_status_finds_damage_and_repair_mends_it_without_a_writer(copied):
    tables, counts = copied.home / "tables", "SELECT (FROM transitions SELECT count(*)), (FROM endings SELECT count(*))"
    before, replies = copied.rows(counts), (tables / "generations/0001.parquet").stat().st_mtime_ns
    (tables / "transitions/0001.parquet").unlink()
    (tables / "endings/0001.parquet").write_bytes(b"PAR1")
    (tables / "quality_metrics/0000.parquet").write_bytes(b"")
    (tables / "worlds/_schema.parquet").write_bytes(b"")
    said = copied("status", status=1).stdout
    assert "worlds/_schema.parquet is damaged" in said
    assert "transitions/0001.parquet is missing. Run `narrative repair`." in said
    assert "endings/0001.parquet is damaged" in said
    assert "quality_metrics/0000.parquet is damaged" in said

    copied("repair")
    assert copied.json("status")[0]["problems"] == []
    assert copied.rows(counts) == before
    assert (tables / "generations/0001.parquet").stat().st_mtime_ns == replies


def test_lost_replies_are_named_and_repair_does_not_wipe_their_worlds(copied):
    (copied.home / "tables/generations/0001.parquet").unlink()
    assert "generations/0001.parquet is missing, and cannot be rebuilt" in copied("repair", status=2).stderr
    assert copied.rows("SELECT count(*) FROM worlds") == [(70,)]


def test_one_changed_bit_in_the_replies_and_lost_splits_are_found(copied):
    store = TableStore.open(copied.home)
    file = store.path(GENERATIONS, "0001")
    whole = file.read_bytes()
    for place in range(10, len(whole) // 2, len(whole) // 10):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert batch_status(store, "0001").state == "damaged"
    file.write_bytes(whole)
    for table, can_be_mended in (("splits", [True]), ("assigned_splits", [False, False])):
        (copied.home / "tables" / table / "corpus.parquet").unlink()
        problems = store_status(store).problems
        assert (Path(problems[0].path).parent.name, problems[0].fault) == ("splits", "missing")
        assert [problem.is_derived for problem in problems] == can_be_mended


def test_a_new_threshold_puts_batches_behind(copied):
    settings = copied.home / "narrative.toml"
    settings.write_text(settings.read_text().replace("threshold = 5.0", "threshold = 5.9"))
    status = batch_status(TableStore.open(copied.home), "0000")
    assert (status.state, status.behind) == ("behind", "validated_corpus")
    judge_batch(TableStore.open(copied.home), "0001")
    assert batch_status(TableStore.open(copied.home), "0001").behind == "quality_metrics"


def test_a_batch_that_cannot_be_finished_does_not_stall_the_schedule(copied):
    store = TableStore.open(copied.home)
    rows = store.read(GENERATIONS, "0000")
    failed = pl.when(pl.col("config_id") == 3).then(pl.lit("failed")).otherwise("status")
    store.write(GENERATIONS, "0000", rows.with_columns(status=failed))
    copied("repair")
    assert next_batches(store, ()) == {"0001": 60}
    assert next_batches(store, store.settings.batch_names()[1:]) == {"0000": 60}
    store.path(GENERATIONS, "0000").write_bytes(b"")
    assert next_batches(store, ()) == {"0001": 60}


@pytest.mark.parametrize(
    ("target", "in_progress", "wanted"),
    [
        (0, (), {"0001": 60, "0002": 60}),
        (0, {"0001"}, {"0002": 60, "0003": 60}),
        (130, (), {"0001": 60, "0002": 10}),
        (70, (), {}),
    ],
)
def test_the_backlog_stops_at_the_target_and_skips_batches_in_progress(copied, target, in_progress, wanted):
    settings = copied.home / "narrative.toml"
    text = settings.read_text().replace("batches_per_day = 1", "batches_per_day = 2")
    settings.write_text(text.replace("target_worlds = 0", f"target_worlds = {target}"))
    assert next_batches(TableStore.open(copied.home), in_progress) == wanted


def test_the_inbox_takes_settled_files_and_offers_them_again_after_a_failure(home, samples, monkeypatch):
    store, instance = TableStore.create(home), dg.DagsterInstance.ephemeral()

    def tick():
        defs = build_definitions(home)
        with dg.build_sensor_context(
            instance, definitions=defs, resources={"store": defs.resources["store"]}
        ) as context:
            result = defs.resolve_sensor_def("inbox").evaluate_tick(context)
        return next(iter(result.run_requests), None) or dg.SkipReason(result.skip_message)

    def ran(request, status):
        instance.add_run(
            dg.DagsterRun("build_batch", tags=request.tags | {"dagster/sensor_name": "inbox"}, status=status)
        )

    def offered(request):
        return [Path(each).name for each in request.run_config["ops"]["generated_storyworlds"]["config"]["paths"]]

    assert isinstance(tick(), dg.SkipReason)
    shutil.copy(samples / "cistern.json", store.root / "inbox/a.json")
    (store.root / "inbox/notes.txt").write_text("not a story")
    assert isinstance(tick(), dg.SkipReason), "it may still be being written"
    monkeypatch.setattr(inbox_folder, "SETTLING_SECONDS", 0)
    ran(tick(), dg.DagsterRunStatus.FAILURE)
    assert offered(tick()) == ["a.json"]
    ran(tick(), dg.DagsterRunStatus.SUCCESS)
    shutil.copy2(samples / "cistern.json", store.root / "inbox/b.json")
    assert offered(tick()) == ["b.json"]


def test_a_living_run_is_not_taken_for_dead(home):
    store, instance = TableStore.create(home), dg.DagsterInstance.ephemeral()
    run = instance.add_run(dg.DagsterRun("build_batch", status=dg.DagsterRunStatus.STARTED))
    with alive(store, run.run_id):
        assert fail_dead_runs(store, instance, Namespace.of(home).owns) == []
    (home / "state/running" / run.run_id).touch()
    assert fail_dead_runs(store, instance, Namespace.of(home).owns) == [run.run_id]
    assert instance.get_run_by_id(run.run_id).is_failure


def test_a_run_that_died_while_starting_is_found_after_a_while(home, monkeypatch):
    store, instance = TableStore.create(home), dg.DagsterInstance.ephemeral()
    ours = build_definitions(home).resolve_job_def("build_batch").run_tags
    dead, slow, _ = (
        instance.add_run(dg.DagsterRun("build_batch", tags=tags, status=dg.DagsterRunStatus.STARTING))
        for tags in (ours, ours, {"whose": "another project's"})
    )
    assert fail_dead_runs(store, instance, Namespace.of(home).owns) == []
    monkeypatch.setattr("dagster_defs.heartbeat._LONGEST_START", -1)
    with alive(store, slow.run_id):
        assert fail_dead_runs(store, instance, Namespace.of(home).owns) == [dead.run_id]


def test_training_has_a_pool_of_one_and_a_changed_dagster_yaml_is_kept(home):
    folder = dagster_home(TableStore.create(home))
    with dg.DagsterInstance.from_config(str(folder)) as instance:
        assert instance.get_concurrency_config().pool_config.default_pool_limit == 1
    assert "training" in build_definitions().resolve_assets_def("agent_checkpoint").node_def.pools
    (folder / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    assert (dagster_home(TableStore.open(home)) / "dagster.yaml").read_text() == "telemetry: {enabled: false}\n"


def test_only_abandoned_temporary_files_are_swept(tmp_path):
    (tmp_path / "tables/worlds").mkdir(parents=True)
    old, new = tmp_path / "tables/worlds/.a.tmp", tmp_path / "tables/worlds/.b.tmp"
    old.touch(), new.touch()
    os.utime(old, (0, 0))
    sweep(tmp_path)
    assert (old.exists(), new.exists()) == (False, True)


def test_migrations_are_taken_in_order_and_one_that_was_cut_short_again(home, monkeypatch):
    shutil.copytree(s.DATA / "store-v1", home)
    taken = []

    def second(root):
        taken.append("second")
        if taken.count("second") == 1:
            raise NarrativeError("cut short")

    monkeypatch.setattr(migrations, "STEPS", [lambda root: taken.append("first"), second])
    with pytest.raises(NarrativeError, match="cut short"):
        TableStore.open(home)
    for _ in range(2):
        TableStore.open(home)
    record = json.loads((home / "store.json").read_text())
    assert (taken, record["format_version"]) == (["first", "second", "second"], 3)
    assert record["fixed"] == json.loads((s.DATA / "store-v1/store.json").read_text())["fixed"]
    monkeypatch.undo()
    with pytest.raises(NarrativeError, match="newer than this release"):
        TableStore.open(home)
