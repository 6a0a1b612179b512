"""Encodes each batch's dynamics, and gathers the vectors into the index."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from narrative_assets.parallel import Progress, silently
from narrative_assets.phase import snapshot
from narrative_assets.phase.encoding import DIMENSIONS, ENCODING_VERSION, encode_worlds
from narrative_assets.phase.index import Manifest, PhaseIndex, Vectors, updated
from narrative_assets.phase.spectra import encode_arcs
from narrative_assets.phase.vectors import as_rows
from narrative_assets.store.incremental import Frames, IncrementalTables
from narrative_assets.store.schema.dynamics import ARCS, TRANSITIONS
from narrative_assets.store.schema.phase import ARC_SPECTRA, PHASE_VECTORS
from narrative_assets.store.table_store import TableStore

STAGE = IncrementalTables("phase", (PHASE_VECTORS, ARC_SPECTRA))

_WORLDS_AT_ONCE = 500


def recipe() -> str:
    return str(ENCODING_VERSION)


def encode_batch(store: TableStore, batch: str, progress: Progress = silently) -> int:
    """Gives the number of worlds encoded. At a millisecond each, they are not worth starting workers for."""

    def compute(missing: list[str], _: Frames) -> Iterator[Frames]:
        names = [key.partition(":")[0] for key in missing]
        for start in range(0, len(names), _WORLDS_AT_ONCE):
            some = pl.col("world_id").is_in(names[start : start + _WORLDS_AT_ONCE])
            transitions, arcs = (store.read(table, batch, where=some) for table in (TRANSITIONS, ARCS))
            yield {PHASE_VECTORS: encode_worlds(transitions, arcs), ARC_SPECTRA: encode_arcs(arcs)}
            progress(min(start + _WORLDS_AT_ONCE, len(names)), len(names))

    return STAGE.update(store, batch, recipe(), lambda: keys(store, batch), compute)


def refresh_index(store: TableStore) -> tuple[Manifest, int]:
    """Take in the batches that are new or changed, and drop those that are gone. Also gives how many those were."""
    with store.lock("index"):
        try:
            index, usable = snapshot.read_index(store.root), True
        except snapshot.UnusableIndexError:
            index, usable = PhaseIndex.empty(), False
        present = {batch: store.checksum(PHASE_VECTORS, batch) for batch in store.parts(PHASE_VECTORS)}
        indexed = {part.batch: part.checksum for part in index.manifest.parts}
        kept = {batch for batch in indexed if indexed[batch] == present.get(batch)}
        changed = len({*present, *indexed} - kept)
        if changed or not usable:
            index = updated(index, kept, {batch: _vectors(store, batch) for batch in present if batch not in kept})
            snapshot.write_index(store.root, index)
        return index.manifest, changed


def index_is_current(store: TableStore) -> bool:
    try:
        parts = snapshot.read_index(store.root).manifest.parts
    except snapshot.UnusableIndexError:
        return False
    present = {batch: store.checksum(PHASE_VECTORS, batch) for batch in store.parts(PHASE_VECTORS)}
    return {part.batch: part.checksum for part in parts} == present


def keys(store: TableStore, batch: str) -> list[str]:
    """Each id with a digest of its figures, so that a world whose rehearsal has changed is encoded again."""
    figures = ("probability", "story_time", "value_before", "value_after")
    rows = store.read(TRANSITIONS, batch, "world_id", *figures)
    digest = (pl.sum_horizontal(figures) * 1e6).round().cast(pl.Int64).sum()
    return [f"{name}:{total}" for name, total in rows.group_by("world_id", maintain_order=True).agg(digest).rows()]


def _vectors(store: TableStore, batch: str) -> Vectors:
    # No later run need name this batch, and the index must not mix encodings.
    if (store.read(PHASE_VECTORS, batch, "encoding")["encoding"] != ENCODING_VERSION).any():
        encode_batch(store, batch)
    # The checksum comes first: if the part is replaced in between, the next refresh sees a change.
    checksum, rows = store.checksum(PHASE_VECTORS, batch), store.read(PHASE_VECTORS, batch, "world_id", "vector")
    codes = as_rows(rows["vector"], DIMENSIONS).astype(np.int8)
    return Vectors(checksum or "", snapshot.id_numbers(rows["world_id"]), codes)
