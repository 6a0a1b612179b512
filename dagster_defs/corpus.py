"""The assets that measure the corpus."""

import dagster as dg
from dagster_duckdb import DuckDBResource

from dagster_defs.metadata import columns_of, materialized
from dagster_defs.partitions import batch_asset, corpus_asset
from dagster_defs.play import validated_corpus
from dagster_defs.resources import StoreResource, views
from narrative_assets.pipeline.metrics import measure_batch
from narrative_assets.pipeline.report import REPORT_FILE, write_report
from narrative_assets.store.schema.corpus import QUALITY_METRICS


@batch_asset(deps=[validated_corpus], metadata=columns_of(QUALITY_METRICS))
def quality_metrics(
    context: dg.AssetExecutionContext, store: StoreResource, duckdb: DuckDBResource
) -> dg.MaterializeResult[None]:
    """The batch's acceptance rate and mean scores, each with how it was counted."""
    opened, batch = store.open(), context.partition_key
    with views(duckdb, opened, batch) as connection:
        changed = measure_batch(opened, batch, connection)
    with views(duckdb, opened, batch) as connection:
        return materialized(connection, changed, QUALITY_METRICS)


@corpus_asset(deps=[validated_corpus], kinds={"duckdb"})
def corpus_report(store: StoreResource, duckdb: DuckDBResource) -> dg.MaterializeResult[None]:
    """A summary of the whole corpus: worlds by writer, scores against their targets, and reasons for rejection."""
    opened = store.open()
    with views(duckdb, opened) as connection:
        report = dg.MetadataValue.md(write_report(opened, connection))
    return dg.MaterializeResult(metadata={"path": dg.MetadataValue.path(opened.root / REPORT_FILE), "report": report})


defs = dg.Definitions(assets=[quality_metrics, corpus_report])
