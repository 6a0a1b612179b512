import subprocess
import sys

import dagster as dg
import polars as pl
import pytest

from dagster_defs import build_definitions
from narrative_assets.errors import NarrativeError
from narrative_assets.store.schema.generation import CONFIGS
from narrative_assets.store.table_store import TableStore
from narrative_cli.launch import launcher
from tests.conftest import REPOSITORY

ON_REQUEST = ("training", "evaluation")
ASSETS = {
    "configs",
    "generated_storyworlds",
    "validated_corpus",
    "transition_db",
    "phase_vectors",
    "phase_index",
    "quality_metrics",
    "corpus_splits",
    "corpus_report",
}


def instance_of(command):
    return dg.DagsterInstance.from_config(str(command.home / "dagster"))


def test_the_workspace_loads_without_torch_and_with_telemetry_off(built):
    module = (REPOSITORY / "workspace.yaml").read_text().split("module_name:")[1].split()[0]
    check = f"import sys, dagster, {module} as m; dagster.Definitions.validate_loadable(m.defs); m.code_location()"
    check += "; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
    with instance_of(built) as instance:
        assert not instance.telemetry_enabled


def test_a_run_materializes_every_corpus_asset_with_its_metadata(built):
    corpus = (spec for spec in build_definitions().resolve_all_asset_specs() if spec.group_name not in ON_REQUEST)
    specs = {spec.key.to_user_string(): spec for spec in corpus}
    assert specs.keys() >= ASSETS
    with instance_of(built) as instance:
        for name, spec in specs.items():
            shown = instance.get_latest_materialization_event(spec.key).asset_materialization.metadata
            assert spec.description, name
            if spec.partitions_def is not None:
                assert instance.get_materialized_partitions(spec.key) == {"0000", "0001"}
                assert spec.metadata["dagster/column_schema"].columns
                assert shown["dagster/row_count"].value > 0 < len(shown["preview"].records)


def test_a_blocking_check_keeps_a_broken_batch_from_flowing_on(copied):
    store = TableStore.open(copied.home)
    configs = store.read(CONFIGS, "0001")
    store.write(CONFIGS, "0001", pl.concat([configs, configs.head(1)]))
    with launcher(store) as jobs, pytest.raises(NarrativeError, match="no_config_repeats"):
        jobs.run("build_batch", "0001", {"configs": {"worlds": 12}})
    assert copied.rows("SELECT count(*) FROM generations") == [(70,)]


def test_the_schedule_asks_for_the_next_missing_batch(copied):
    def tick(instance):
        defs = build_definitions(copied.home)
        daily_batches = defs.resolve_schedule_def("daily_batches")
        with dg.build_schedule_context(
            instance, repository_def=defs.get_repository_def(), resources=defs.resources
        ) as context:
            return [request.partition_key for request in daily_batches.evaluate_tick(context).run_requests]

    with instance_of(copied) as instance:
        assert tick(instance) == ["0001"]
        started, partition = dg.DagsterRunStatus.STARTED, {"dagster/partition": "0001"}
        instance.add_run(dg.DagsterRun("somebody_elses", tags=partition, status=started))
        assert tick(instance) == ["0001"]
        ours = build_definitions().resolve_job_def("build_batch").run_tags
        instance.add_run(dg.DagsterRun("build_batch", tags={**ours, **partition}, status=started))
        assert tick(instance) == ["0002"]
