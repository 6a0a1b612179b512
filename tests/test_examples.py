"""The programs in examples/."""

import runpy
import subprocess
import sys
import tomllib

import dagster as dg
import pytest

from dagster_defs import build_definitions
from dagster_defs.heartbeat import fail_dead_runs
from dagster_defs.namespace import Namespace
from narrative_assets.store.table_store import TableStore
from tests.conftest import REPOSITORY
from tests.reference import DOCS, blocks

EXAMPLES = REPOSITORY / "examples"


def test_a_corpus_is_built_and_queried_without_dagster(tmp_path):
    program = (
        f"import runpy, sys; sys.modules['dagster'] = None; runpy.run_path({str(EXAMPLES / 'build_and_query.py')!r})"
    )
    result = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "of random plays" in result.stdout and "batch 0000: validated_corpus 20/20" in result.stderr
    assert (tmp_path / "sft/train.jsonl").stat().st_size


@pytest.fixture
def plugin_path(tmp_path):
    """The example package as an installer would leave it. The tests of installs use pip."""
    project = tomllib.loads((EXAMPLES / "plugin/pyproject.toml").read_text())["project"]
    (info := tmp_path / "site/ferry_stories-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: ferry-stories\nVersion: 1.0\n")
    groups = (
        f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items())
        for group, points in project["entry-points"].items()
    )
    (info / "entry_points.txt").write_text("".join(groups))
    return {"PYTHONPATH": f"{info.parent}:{EXAMPLES / 'plugin'}:{REPOSITORY}"}


def test_the_command_uses_an_installed_writer_score_and_gate(narrative, plugin_path):
    narrative.home.mkdir()
    (narrative.home / "narrative.toml").write_text(blocks(DOCS / "extending.md", "toml")[0])
    assert "ferry" in narrative("run", "--worlds", 2, status=2).stderr
    assert "SupersessionWarning" not in narrative("run", "--worlds", 2, env=plugin_path).stderr
    assert narrative.rows("SELECT DISTINCT writer, reply LIKE '%Ilse%' FROM generations") == [("ferry", True)]
    assert narrative.rows("SELECT accepted FROM worlds") == [(True,)] * 2
    assert narrative.rows("SELECT score, round(value, 3), weight FROM custom_scores") == [("dialogue", 0.143, 0.5)] * 2


def test_our_assets_join_a_project_and_leave_its_jobs_alone(home, monkeypatch):
    defs = runpy.run_path(EXAMPLES / "dagster_project.py")["defs"]
    dg.Definitions.validate_loadable(defs)
    nightly, ours = defs.resolve_job_def("nightly"), defs.resolve_job_def("stories__build_batch")
    assert (nightly.executor_def, ours.executor_def) == (dg.multiprocess_executor, dg.in_process_executor)
    nightly.execute_in_process(asset_selection=[dg.AssetKey("configs")])
    assert not home.exists(), "their job has started a resource of ours"

    with dg.DagsterInstance.ephemeral() as instance:
        fill = {"ops": {"stories__configs": {"config": {"worlds": 3}}}}
        ours.execute_in_process(fill, instance, partition_key="0000")
        defs.resolve_job_def("stories__refresh_corpus").execute_in_process(instance=instance)
        result = nightly.execute_in_process(instance=instance)
        assert result.output_for_node("configs") == "read from the project's warehouse"
        assert 0 < result.output_for_node("training_set_size") <= 3

        monkeypatch.setattr("dagster_defs.heartbeat._LONGEST_START", -1)
        started, own = dg.DagsterRunStatus.STARTED, dg.AssetKey(["stories", "configs"])
        *_, backfill, job = (
            instance.add_run(dg.DagsterRun(name, status=started, **more))
            for name, more in (
                ("nightly", {}),
                ("build_batch", {}),
                ("__ASSET_JOB", {"asset_selection": {dg.AssetKey("configs")}}),
                ("__ASSET_JOB", {"asset_selection": {own, dg.AssetKey("configs")}}),
                ("__ASSET_JOB", {"asset_selection": {own}}),
                (ours.name, {"tags": ours.run_tags}),
            )
        )
        failed = fail_dead_runs(TableStore.open(home), instance, Namespace.of(home, "stories").owns)
    assert set(failed) == {backfill.run_id, job.run_id}


def test_two_stores_and_the_plain_definitions_merge(tmp_path):
    from dagster_defs.definitions import defs

    project = dg.Definitions(resources={"duckdb": "theirs"}, executor=dg.multiprocess_executor)
    stores = (build_definitions(tmp_path / "a", "a"), build_definitions(str(tmp_path / "b"), ["b", "c"]))
    merged = dg.Definitions.merge(project, defs, *stores)
    dg.Definitions.validate_loadable(merged)
    assert {"build_batch", "a__build_batch", "b__c__build_batch"} <= set(merged.get_repository_def().job_names)
    assert not (tmp_path / "a").exists()
