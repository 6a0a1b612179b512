"""Encodes the dynamics of each world of a batch."""

from collections.abc import Iterator

import polars as pl

from narrative_assets.phase.encoding import ENCODING_VERSION, encode_worlds
from narrative_assets.phase.spectra import encode_arcs
from narrative_assets.pipeline.stage import Stage, StageContext
from narrative_assets.store.incremental import Frames, IncrementalTables
from narrative_assets.store.schema.dynamics import ARCS, TRANSITIONS
from narrative_assets.store.schema.phase import ARC_SPECTRA, PHASE_VECTORS
from narrative_assets.store.table_store import TableStore

_OUTPUTS = IncrementalTables("phase", (PHASE_VECTORS, ARC_SPECTRA), source=TRANSITIONS)

_WORLDS_AT_ONCE = 500


def _run(context: StageContext) -> int:
    """At a millisecond each, worlds are not worth starting workers for."""
    store, batch = context.store, context.batch

    def compute(missing: list[str], _: Frames) -> Iterator[Frames]:
        names = [key.partition(":")[0] for key in missing]
        for start in range(0, len(names), _WORLDS_AT_ONCE):
            some = pl.col("world_id").is_in(names[start : start + _WORLDS_AT_ONCE])
            transitions, arcs = (store.read(table, batch, where=some) for table in (TRANSITIONS, ARCS))
            yield {PHASE_VECTORS: encode_worlds(transitions, arcs), ARC_SPECTRA: encode_arcs(arcs)}
            context.progress(min(start + _WORLDS_AT_ONCE, len(names)), len(names))

    return _OUTPUTS.update(store, batch, str(ENCODING_VERSION), lambda: _keys(store, batch), compute)


def _keys(store: TableStore, batch: str) -> list[str]:
    """List each id with a digest of its figures, so that a world whose rehearsal has changed is encoded again."""
    figures = ("probability", "story_time", "value_before", "value_after")
    rows = store.read(TRANSITIONS, batch, "world_id", *figures)
    digest = (pl.sum_horizontal(figures) * 1e6).round().cast(pl.Int64).sum()
    return [f"{name}:{total}" for name, total in rows.group_by("world_id", maintain_order=True).agg(digest).rows()]


STAGE = Stage(
    "phase_vectors",
    "Each world as the superposition of its transitions, and each property's path as its low Fourier coefficients.",
    _run,
    deps=("transition_db",),
    tables=_OUTPUTS.tables,
    is_current=lambda store, batch: _OUTPUTS.is_current(
        store, batch, str(ENCODING_VERSION), _OUTPUTS.wanted_keys(store, batch, _keys)
    ),
)
