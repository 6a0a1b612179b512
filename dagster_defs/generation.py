"""The assets that ask for stories and keep the answers."""

from pathlib import Path

import dagster as dg
from dagster_duckdb import DuckDBResource
from pydantic import Field

from dagster_defs import evaluation
from dagster_defs.metadata import columns_of, materialized
from dagster_defs.partitions import batch_asset
from dagster_defs.resources import StoreResource, Watcher, views
from dagster_defs.writers import MODEL_POOL, WriterFlags
from narrative_assets.pipeline.imports import import_files
from narrative_assets.pipeline.stages.configs import fill_configs
from narrative_assets.pipeline.stages.generate import generate
from narrative_assets.settings import IMPORTED
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS, REQUESTS


class Fill(dg.Config):
    worlds: int | None = Field(None, description="Fill the batch only this far. A later run tops it up.")


class Writing(dg.Config):
    paths: list[str] = Field([], description="For the `imported` partition: files and folders to add.")
    worlds: int | None = Field(None, ge=0, description="Ask only for the batch's first configs, or with 0 for none.")
    writer: WriterFlags = WriterFlags.model_validate({})


@batch_asset(metadata=columns_of(CONFIGS))
def configs(
    context: dg.AssetExecutionContext, config: Fill, store: StoreResource, duckdb: DuckDBResource
) -> dg.MaterializeResult[None]:
    """What each story should be. Config n depends only on the seed and n, so any batch can be built alone."""
    opened, batch = store.open(), context.partition_key
    added = fill_configs(opened, batch, config.worlds)
    with views(duckdb, opened, batch) as connection:
        return materialized(connection, added, CONFIGS)


@batch_asset(deps=[configs], metadata=columns_of(GENERATIONS), pool=MODEL_POOL)
def generated_storyworlds(
    context: dg.AssetExecutionContext,
    config: Writing,
    store: StoreResource,
    duckdb: DuckDBResource,
    watcher: dg.ResourceParam[Watcher],
) -> dg.MaterializeResult[None]:
    """The writer's reply to each config, as received. For `imported`, the user's own files."""
    opened, batch, progress = store.open(), context.partition_key, watcher.watch(context)
    if batch == IMPORTED:
        added = import_files(opened, [Path(path) for path in config.paths], progress)
    else:
        added = generate(opened, batch, progress, config.writer.settings(opened), config.worlds)
    with views(duckdb, opened, batch) as connection:
        return materialized(connection, added, GENERATIONS, REQUESTS)


defs = dg.Definitions.merge(dg.Definitions(assets=[configs, generated_storyworlds]), evaluation.defs)
