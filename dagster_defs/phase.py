"""The assets of the search index."""

import dagster as dg
from dagster_duckdb import DuckDBResource

from dagster_defs.metadata import columns_of, materialized
from dagster_defs.partitions import batch_asset, corpus_asset
from dagster_defs.play import transition_db
from dagster_defs.resources import StoreResource, Watcher, views
from narrative_assets.phase.snapshot import index_path
from narrative_assets.pipeline.stages.phase import encode_batch, refresh_index
from narrative_assets.store.schema.phase import ARC_SPECTRA, PHASE_VECTORS


@batch_asset(deps=[transition_db], metadata=columns_of(PHASE_VECTORS))
def phase_vectors(
    context: dg.AssetExecutionContext, store: StoreResource, duckdb: DuckDBResource, watcher: dg.ResourceParam[Watcher]
) -> dg.MaterializeResult[None]:
    """Each world as the superposition of its transitions, and each property's path as its low Fourier coefficients."""
    opened, batch = store.open(), context.partition_key
    encoded = encode_batch(opened, batch, watcher.watch(context))
    with views(duckdb, opened, batch) as connection:
        return materialized(connection, encoded, PHASE_VECTORS, ARC_SPECTRA)


@corpus_asset(deps=[phase_vectors], kinds={"faiss"})
def phase_index(store: StoreResource) -> dg.MaterializeResult[None]:
    """The vectors of every batch, for `narrative search`. Only new and changed batches are taken in."""
    opened = store.open()
    manifest, changed = refresh_index(opened)
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": manifest.rows,
            "batches": len(manifest.parts),
            "newly done": changed,
            "search": "approximate" if manifest.trained_on else "exact",
            "encoding": manifest.encoding,
            "path": dg.MetadataValue.path(index_path(opened.root)),
            "bytes": index_path(opened.root).stat().st_size,
        }
    )


defs = dg.Definitions(assets=[phase_vectors, phase_index])
