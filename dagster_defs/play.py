"""The assets that come from playing the stories."""

import dagster as dg
from dagster_duckdb import DuckDBResource

from dagster_defs.generation import generated_storyworlds
from dagster_defs.metadata import columns_of, materialized
from dagster_defs.partitions import batch_asset
from dagster_defs.resources import StoreResource, Watcher, views
from narrative_assets.pipeline.per_world import Handover
from narrative_assets.pipeline.stages.transitions import trace_batch
from narrative_assets.pipeline.stages.validate import judge_batch
from narrative_assets.store.schema import dynamics, worlds


@batch_asset(deps=[generated_storyworlds], metadata=columns_of(worlds.WORLDS))
def validated_corpus(
    context: dg.AssetExecutionContext,
    store: StoreResource,
    duckdb: DuckDBResource,
    watcher: dg.ResourceParam[Watcher],
    handover: dg.ResourceParam[Handover],
) -> dg.MaterializeResult[None]:
    """Every reply, judged by playing it: scores, diagnostics, encounters and endings. Rejects keep their reason."""
    opened, batch = store.open(), context.partition_key
    judged = judge_batch(opened, batch, watcher.watch(context), handover)
    with views(duckdb, opened, batch) as connection:
        accepted = connection.execute("SELECT count(*) FROM worlds WHERE accepted").fetchall()[0][0]
        return materialized(connection, judged, *worlds.TABLES, accepted=accepted)


@batch_asset(deps=[validated_corpus], metadata=columns_of(dynamics.TRANSITIONS))
def transition_db(
    context: dg.AssetExecutionContext,
    store: StoreResource,
    duckdb: DuckDBResource,
    watcher: dg.ResourceParam[Watcher],
    handover: dg.ResourceParam[Handover],
) -> dg.MaterializeResult[None]:
    """Where each choice really leads and what it does to the state, from 1,000 random plays of each playable world."""
    opened, batch = store.open(), context.partition_key
    traced = trace_batch(opened, batch, watcher.watch(context), handover)
    with views(duckdb, opened, batch) as connection:
        return materialized(connection, traced, *dynamics.TABLES)


defs = dg.Definitions(assets=[validated_corpus, transition_db])
