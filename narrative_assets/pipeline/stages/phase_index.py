"""Gathers every batch's phase vectors into the search index."""

import numpy as np

from narrative_assets.errors import NarrativeError
from narrative_assets.phase import snapshot
from narrative_assets.phase.encoding import DIMENSIONS, ENCODING_VERSION
from narrative_assets.phase.index import Manifest, PhaseIndex, Vectors, updated
from narrative_assets.phase.vectors import as_rows
from narrative_assets.pipeline.stage import Stage, StageContext
from narrative_assets.store.lookup import is_kept
from narrative_assets.store.schema.phase import PHASE_VECTORS
from narrative_assets.store.table_store import TableStore


def refresh_index(store: TableStore) -> tuple[Manifest, int]:
    """Take in the batches that are new or changed, and drop those that are gone. Also gives how many those were."""
    with store.lock("index"):
        try:
            index, usable = snapshot.read_index(store.root), True
        except snapshot.UnusableIndexError:
            index, usable = PhaseIndex.empty(), False
        present = snapshot.wanted_parts(store)
        indexed = {part.batch: part.checksum for part in index.manifest.parts}
        kept = {batch for batch in indexed if indexed[batch] == present.get(batch)}
        changed = len({*present, *indexed} - kept)
        if changed or not usable:
            index = updated(
                index, kept, {batch: _vectors(store, batch, present[batch]) for batch in present if batch not in kept}
            )
            snapshot.write_index(store.root, index)
        return index.manifest, changed


def _is_current(store: TableStore, _: str) -> bool:
    try:
        return snapshot.is_current(store, snapshot.read_index(store.root).manifest)
    except snapshot.UnusableIndexError:
        return False


def _vectors(store: TableStore, batch: str, checksum: str) -> Vectors:
    """The checksum is taken first: if the part is replaced in between, the next refresh sees a change."""
    if (store.read(PHASE_VECTORS, batch, "encoding")["encoding"] != ENCODING_VERSION).any():
        raise NarrativeError(f"Batch {batch} has vectors of an older encoding. Run `narrative repair`.")
    rows = store.read(PHASE_VECTORS, batch, "world_id", "vector", where=is_kept(store))
    codes = as_rows(rows["vector"], DIMENSIONS).astype(np.int8)
    return Vectors(checksum, snapshot.id_numbers(rows["world_id"]), codes)


def _run(context: StageContext) -> int:
    (manifest, changed), path = refresh_index(context.store), snapshot.index_path(context.store.root)
    context.metadata.update(
        {
            "dagster/row_count": manifest.rows,
            "batches": len(manifest.parts),
            "search": "approximate" if manifest.trained_on else "exact",
            "encoding": manifest.encoding,
            "path": path,
            "bytes": path.stat().st_size,
        }
    )
    return changed


STAGE = Stage(
    "phase_index",
    "The vectors of every batch, for `narrative search`. Only new and changed batches are taken in.",
    _run,
    deps=("phase_vectors",),
    per_batch=False,
    is_current=_is_current,
)
