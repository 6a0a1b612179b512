"""The asset `tasks` and its job. It writes an export and no table, so it is no stage, and runs only when asked."""

from pathlib import Path

import dagster as dg

from dagster_defs.namespace import TASKS, Namespace
from dagster_defs.resources import IO_MANAGER, resource_keys, running
from narrative_assets.export.exporting import export
from narrative_assets.export.selection import Selection
from narrative_assets.export.tasks import tasks

_CONFIG = {
    "output": dg.Field(str, default_value="exports/tasks", description="The folder, relative to the store's."),
    "kinds": dg.Field([str], default_value=[], description="The kinds of task. Left empty, all of them."),
    "pairs": dg.Field(int, default_value=1, description="The most pairs of tasks of each kind from one world."),
    "split": dg.Field(dg.Noneable(str), description="Only this split."),
    "where": dg.Field(dg.Noneable(str), description="A condition in SQL that the worlds must meet."),
    "format": dg.Field(str, default_value="jsonl", description="jsonl or parquet."),
}


def task_definitions(names: Namespace) -> dg.Definitions:
    """Define the asset `tasks` and the job `export_tasks`."""

    @dg.asset(
        key=names.key(TASKS),
        description="Questions about plays, with answers from the engine, as a folder that `datasets` opens.",
        deps=[names.key("corpus_splits")],
        group_name=names.name("evaluation"),
        config_schema=_CONFIG,
        required_resource_keys=resource_keys(names),
        io_manager_key=names.name(IO_MANAGER),
    )
    def run(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        config = context.op_execution_context.op_config
        kind, selection = tasks(config["kinds"], config["pairs"]), Selection(config["split"], config["where"])
        with running(names, context, TASKS) as step:
            folder = step.store.root / Path(config["output"]).expanduser()
            result = export(step.store, kind, folder, selection, config["format"], step.progress)
            for remark in result.notes:
                step.note(remark)
        counts = {f"{split} rows": count for split, count in result.rows.items()}
        total, path = sum(result.rows.values()), dg.MetadataValue.path(folder)
        return dg.MaterializeResult(metadata={"dagster/row_count": total, "folder": path, **counts})

    about = "Exports the tasks. An earlier export in the same folder is replaced."
    job = dg.define_asset_job(names.name("export_tasks"), [run], description=about, **names.job_options)
    return dg.Definitions(assets=[run], jobs=[job])
