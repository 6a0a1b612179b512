"""An asset for each stage of the pipeline, and the two jobs that run them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from typing import Any

import dagster as dg

from dagster_defs.checks import asset_checks
from dagster_defs.config_schema import fields_of
from dagster_defs.metadata import row_metadata, schema_metadata
from dagster_defs.namespace import Namespace
from dagster_defs.on_request import require_asked_writer
from dagster_defs.partitions import (
    BUILD_BATCH,
    NO_IMPORTS,
    REFRESH_CORPUS,
    batches_of,
    narrow_to_unfinished,
    require_upstream,
    upstream,
)
from dagster_defs.resources import IO_MANAGER, explained, open_store, resource_keys, running
from narrative_assets.errors import NarrativeError
from narrative_assets.pipeline.graph import STAGES, stages
from narrative_assets.pipeline.stage import Markdown, Stage, StageContext
from narrative_assets.settings import IMPORTED
from narrative_assets.store.batches import is_numbered
from narrative_assets.store.schema.corpus import WHOLE
from narrative_assets.store.table_store import TableStore


def corpus_definitions(names: Namespace) -> dg.Definitions:
    """Define the assets, their checks, and the jobs `build_batch` and `refresh_corpus`."""
    batches = dg.StaticPartitionsDefinition([*names.settings.batch_names(), IMPORTED])
    jobs = {
        BUILD_BATCH: (True, "Builds one batch from its configs to its vectors. Launch a backfill of it to build many."),
        REFRESH_CORPUS: (False, "Brings all that spans the batches up to date."),
    }
    return dg.Definitions(
        assets=[_asset(names, stage, batches) for stage in STAGES],
        asset_checks=asset_checks(names, batches),
        jobs=[
            dg.define_asset_job(names.name(job), selection(names, per_batch), description=about, **names.job_options)
            for job, (per_batch, about) in jobs.items()
        ],
    )


def selection(names: Namespace, per_batch: bool) -> dg.AssetSelection:
    """Select the assets that are built batch by batch, or those that span the corpus."""
    return dg.AssetSelection.assets(*(names.key(stage.name) for stage in stages(per_batch=per_batch)))


def _follows_the_batches(names: Namespace) -> dg.AutomationCondition[Any]:
    """Unlike `eager`, this does not wait for every partition, most of which may never be built.

    It looks at the whole pipeline and not at an asset's own deps, so the assets that span the corpus are all requested
    at once, after a batch's last step, and one run builds them in order.
    """
    condition = dg.AutomationCondition

    def any_of(some: Iterable[Stage], test: dg.AutomationCondition[Any]) -> dg.AutomationCondition[Any]:
        return reduce(or_, (condition.asset_matches(names.key(stage.name), test) for stage in some))

    changed = any_of(stages(per_batch=True), condition.newly_updated()) | condition.any_deps_updated()
    # Only a request settles a change. A refresh that ends after a batch does may have read the tables before that.
    due = changed.since(condition.newly_requested())
    return (due & ~any_of(STAGES, condition.in_progress())).with_label("follows the batches")


def _asset(names: Namespace, stage: Stage, batches: dg.StaticPartitionsDefinition) -> dg.AssetsDefinition:
    # From the batches to the corpus, an edge that a longer path implies would be drawn across the whole graph.
    implied = () if stage.per_batch else {name for earlier in upstream(stage.deps) for name in earlier.deps}

    @dg.asset(
        key=names.key(stage.name),
        description=stage.description,
        deps=[names.key(name) for name in stage.deps if name not in implied],
        group_name=names.name("batches" if stage.per_batch else "corpus"),
        partitions_def=batches if stage.per_batch else None,
        automation_condition=None if stage.per_batch else _follows_the_batches(names),
        kinds={"parquet", "duckdb"} if stage.tables else None,
        metadata=schema_metadata(stage.tables[0]) if stage.tables else None,
        config_schema=fields_of(stage.options, nullable=True) if stage.options else None,
        required_resource_keys=resource_keys(names),
        io_manager_key=names.name(IO_MANAGER),
        pool=names.model_pool if stage.asks_a_model else None,
    )
    def run(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        with explained(context):
            return dg.MaterializeResult(metadata=_materialize(names, stage, context))

    return run


def _materialize(names: Namespace, stage: Stage, context: dg.AssetExecutionContext) -> dict[str, Any]:
    """Run a stage on each of the run's batches, and give what to show of it."""
    store, options = open_store(names, context), context.op_execution_context.op_config or {}
    require_upstream(names, context, store, stage)
    parts = _parts(store, stage, context, options)
    # Rows that are handed on wait in memory, which would grow with the number of batches.
    later = STAGES if len(parts) == 1 else ()
    totals, shown = Counter[str](), dict[str, Any]()
    for part in parts:
        if stage.asks_a_model and is_numbered(part):
            require_asked_writer(names, context, store, part, options)
        with running(names, context, f"batch {part}: {stage.name}" if stage.per_batch else stage.name) as step:
            given = StageContext(step.store, part, step.progress, options, later, step.handover, step.note)
            done = stage.run(given)
        for title, value in {"newly done": done, **given.metadata}.items():
            if type(value) is int:
                totals[title] += value
            else:
                shown[title] = dg.MetadataValue.md(str(value)) if isinstance(value, Markdown) else value
    if not parts:
        context.log.info(NO_IMPORTS)
    if options.get("paths"):
        narrow_to_unfinished(store, context)
    # An import may have changed the run's batches.
    return {**totals, **shown, **row_metadata(store, stage, _parts(store, stage, context, {}))}


def _parts(store: TableStore, stage: Stage, context: dg.AssetExecutionContext, options: Mapping[str, Any]) -> list[str]:
    if not stage.per_batch:
        return [WHOLE]
    batches = batches_of(store, context)
    if not options.get("paths"):
        return batches
    if any(map(is_numbered, batches)):
        raise NarrativeError(f"`paths` are imported into the partition `{IMPORTED}`. Choose that one alone.")
    return sorted({IMPORTED, *batches})
