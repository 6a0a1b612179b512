"""The assets that measure the corpus, find its duplicates and split it."""

import dagster as dg
from dagster_duckdb import DuckDBResource

from dagster_defs.metadata import columns_of, materialized
from dagster_defs.partitions import batch_asset, corpus_asset
from dagster_defs.play import validated_corpus
from dagster_defs.resources import StoreResource, Watcher, views
from narrative_assets.pipeline.per_world import Handover
from narrative_assets.pipeline.stages.metrics import measure_batch, measure_corpus
from narrative_assets.pipeline.stages.minhash import sign_batch
from narrative_assets.pipeline.stages.splits import split_corpus
from narrative_assets.store.schema.corpus import CORPUS_METRICS, QUALITY_METRICS, SIGNATURES, SPLITS
from narrative_assets.viewer.charts import markdown_image
from narrative_assets.viewer.report import write_report


@batch_asset(deps=[validated_corpus], metadata=columns_of(SIGNATURES))
def world_signatures(
    context: dg.AssetExecutionContext,
    store: StoreResource,
    duckdb: DuckDBResource,
    watcher: dg.ResourceParam[Watcher],
    handover: dg.ResourceParam[Handover],
) -> dg.MaterializeResult[None]:
    """Each playable world's size in tokens, and MinHash signatures of its text and of its structure."""
    opened, batch = store.open(), context.partition_key
    signed = sign_batch(opened, batch, watcher.watch(context), handover)
    with views(duckdb, opened, batch) as connection:
        return materialized(connection, signed, SIGNATURES)


@batch_asset(deps=[validated_corpus, world_signatures], metadata=columns_of(QUALITY_METRICS))
def quality_metrics(
    context: dg.AssetExecutionContext, store: StoreResource, duckdb: DuckDBResource
) -> dg.MaterializeResult[None]:
    """The batch's acceptance rate, mean scores, variety and tokens, each with how it was counted."""
    opened, batch = store.open(), context.partition_key
    with views(duckdb, opened, batch) as connection:
        changed = measure_batch(opened, batch, connection)
    with views(duckdb, opened, batch) as connection:
        return materialized(connection, changed, QUALITY_METRICS)


@corpus_asset(deps=[validated_corpus, world_signatures], kinds={"parquet", "duckdb"}, metadata=columns_of(SPLITS))
def corpus_splits(
    context: dg.AssetExecutionContext, store: StoreResource, duckdb: DuckDBResource, watcher: dg.ResourceParam[Watcher]
) -> dg.MaterializeResult[None]:
    """Each world's groups of duplicates across all batches, and its split. No split parts a group or a config."""
    opened = store.open()
    grouped = split_corpus(opened, watcher.watch(context))
    with views(duckdb, opened) as connection:
        sizes = connection.execute("SELECT split || ' worlds', count(*) FROM splits GROUP BY ALL").fetchall()
        return materialized(connection, grouped, SPLITS, **dict(sizes))


@corpus_asset(deps=[corpus_splits], kinds={"parquet", "duckdb"}, metadata=columns_of(CORPUS_METRICS))
def corpus_metrics(store: StoreResource, duckdb: DuckDBResource) -> dg.MaterializeResult[None]:
    """The figures of `quality_metrics` for all batches together, with duplicates, splits and coverage."""
    opened = store.open()
    with views(duckdb, opened) as connection:
        return materialized(connection, measure_corpus(opened, connection), CORPUS_METRICS)


@corpus_asset(deps=[validated_corpus, corpus_metrics], kinds={"duckdb"})
def corpus_report(store: StoreResource, duckdb: DuckDBResource) -> dg.MaterializeResult[None]:
    """The funnel from configs to accepted worlds, scores against their targets, reasons for rejection, and more."""
    opened = store.open()
    with views(duckdb, opened) as connection:
        report = write_report(opened, connection)
    charts = {title: dg.MetadataValue.md(markdown_image(svg, title)) for title, svg in report.charts.items()}
    return dg.MaterializeResult(
        metadata={"path": dg.MetadataValue.path(report.path), **charts, "report": dg.MetadataValue.md(report.markdown)}
    )


defs = dg.Definitions(assets=[world_signatures, quality_metrics, corpus_splits, corpus_metrics, corpus_report])
