import json

import dagster as dg
import pytest

import narrative_assets as na
from dagster_defs import build_definitions
from dagster_defs.namespace import Namespace
from narrative_assets.evaluation.tasks import messages, task_from_row, tasks_of
from tests.reference import DOCS, blocks


def rows_in(folder):
    return {path.stem: list(map(json.loads, path.read_bytes().splitlines())) for path in folder.glob("*.jsonl")}


def test_the_command_writes_each_worlds_tasks_in_its_split(copied, tmp_path):
    store, out = na.Store.open(copied.home), tmp_path / "out"
    splits = dict(copied.rows("SELECT min(world_id), split FROM corpus JOIN splits USING (world_id) GROUP BY split"))
    where = f"world_id IN {tuple(splits)}"
    result = copied("export", "tasks", "-o", out, "--where", where, "--kind", "event", "--kind", "action", "--pairs", 2)
    assert result.stdout == f"Exported tasks to {out}: 8 train, 8 validation, 8 test\n"
    for world_id, split in splits.items():
        rows = rows_in(out)[split]
        expected = tasks_of(store.world(world_id), world_id, split, 7, kinds=["event", "action"], pairs=2)
        assert list(map(task_from_row, rows)) == expected
        assert [(row["prompt"], row["writer"]) for row in rows] == [(messages(each), "procedural") for each in expected]
    assert "event, action." in (out / "README.md").read_text()


def test_a_bad_request_is_one_line_and_writes_nothing(built, tmp_path):
    out = tmp_path / "out"
    assert "Choose from event, " in built("export", "tasks", "-o", out, "--kind", "riddle", status=2).stderr
    store = na.Store.open(built.home)
    for kind, options in (("tasks", {"pairs": 0}), ("tasks", {"state": True}), ("sft", {"kinds": "event"})):
        with pytest.raises(na.NarrativeError, match=next(iter(options))):
            store.export(kind, out, **options)
    assert not out.exists()


def test_the_asset_is_the_same_export_and_runs_only_when_asked(copied, tmp_path):
    definitions, key = build_definitions(copied.home, key_prefix="stories"), dg.AssetKey(["stories", "tasks"])
    assert key not in definitions.resolve_job_def("stories__refresh_corpus").asset_layer.executable_asset_keys
    assert definitions.resolve_asset_graph().get(key).automation_condition is None
    assert Namespace.of(copied.home, "stories").owns(dg.DagsterRun("any", asset_selection=frozenset([key])))
    chosen = {"where": "config_id < 4", "kinds": ["counterfactual", "second_order_belief"]}
    run = definitions.resolve_job_def("stories__export_tasks").execute_in_process(
        {"ops": {"stories__tasks": {"config": chosen}}}
    )
    result = na.Store.open(copied.home).export("tasks", tmp_path / "out", **chosen)
    assert rows_in(copied.home / "exports" / "tasks") == rows_in(tmp_path / "out")
    (event,) = run.get_asset_materialization_events()
    assert event.materialization.metadata["dagster/row_count"].value == sum(result.rows.values()) > 0


@pytest.mark.real
@pytest.mark.parametrize("file_format", ["jsonl", "parquet"])
def test_datasets_opens_the_tasks_and_the_example_scores_them(copied, tmp_path, monkeypatch, file_format):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    where = "config_id < 3 OR split != 'train'"
    result = na.Store.open(copied.home).export("tasks", "tasks", format=file_format, where=where)
    names = {}
    exec(blocks(DOCS / "tasks.md", "python")[0], names)
    loaded = names["dataset"]
    assert loaded.num_rows == result.rows and len(loaded) == 3
    assert all(set(rows["split"]) == {split} for split, rows in loaded.items())
    assert all(row["prompt"] == messages(task_from_row(row)) for row in loaded["train"])
    assert names["accuracy"] == 0.5
