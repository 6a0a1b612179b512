"""Backfills and sensors under the real daemon, on one machine and on a cluster."""

import os
import shutil
import signal
from itertools import combinations

import dagster as dg
import pytest

from deploy.local import cluster
from narrative_assets.pipeline.status import batch_status, corpus_behind
from narrative_assets.store.table_store import TableStore
from tests.services import free_port, launch_backfill, serving, wait_for

pytestmark = pytest.mark.real


def small_store(home, batch_size):
    home.mkdir()
    (home / "narrative.toml").write_text(f"batch_size = {batch_size}\nbatches = 30\nworkers = 1\n")
    return TableStore.create(home)


def reported(narrative, worlds):
    """Whether the assets over all batches have caught up with that many worlds."""
    counted = narrative.rows("SELECT value FROM corpus_metrics WHERE metric = 'worlds'") == [(worlds,)]
    tables, report = narrative.home / "tables", narrative.home / "report.html"
    fresh = (
        counted
        and report.exists()
        and report.stat().st_mtime >= (tables / "corpus_metrics/corpus.parquet").stat().st_mtime
    )
    return fresh and not corpus_behind(TableStore.open(narrative.home))


@pytest.mark.parametrize("count", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_a_backfill_and_a_dropped_file_reach_the_report(narrative, samples, tmp_path, count):
    store, batches = small_store(narrative.home, 3), [f"{number:04}" for number in range(count)]
    (store.root / "inbox").mkdir()
    with serving(narrative.start, tmp_path / "ui.log") as address:
        status = launch_backfill(address, batches)
        shutil.copy(samples / "cistern.json", store.root / "inbox")
        wait_for(lambda: status().startswith("COMPLETED"), 500, every=3)
        assert status() == "COMPLETED_SUCCESS"
        wait_for(lambda: reported(narrative, 3 * count + 1), 200, every=3)

    assert narrative.rows("SELECT batch, count(*) FROM worlds GROUP BY 1 ORDER BY 1") == [
        *((batch, 3) for batch in batches),
        ("imported", 1),
    ]
    with dg.DagsterInstance.from_config(str(store.root / "dagster")) as instance:
        runs = [each for each in instance.get_run_records() if "dagster/backfill" in each.dagster_run.tags]
    assert len(runs) == count
    assert any(a.start_time < b.end_time and b.start_time < a.end_time for a, b in combinations(runs, 2))


def test_a_cluster_builds_every_batch_once_though_a_worker_is_killed(narrative, monkeypatch):
    store, batches, port = small_store(narrative.home, 50), ["0000", "0001", "0002", "0003"], free_port()
    with cluster(store, 2, port) as running:
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        status = launch_backfill(f"http://127.0.0.1:{port}", batches)
        wait_for(lambda: len(list(store.root.glob("state/running/[!.]*"))) == 2, 200, every=0.05)
        os.killpg(running.processes["worker1"].pid, signal.SIGKILL)
        wait_for(lambda: status().startswith("COMPLETED"), 400, every=3)
        assert status() == "COMPLETED_SUCCESS"
        with dg.DagsterInstance.get() as instance:
            runs = [run for run in instance.get_runs() if "dagster/partition" in run.tags]

    assert sorted(run.tags["dagster/partition"] for run in runs if run.is_success) == batches
    assert sum(run.is_failure for run in runs) == 1
    assert [batch_status(store, batch).state for batch in batches] == ["complete"] * 4
    assert narrative.rows("SELECT count(*), count(DISTINCT config_id) FROM worlds") == [(200, 200)]
