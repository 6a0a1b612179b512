"""The state transitions of the worlds."""

from collections.abc import Iterator

import polars as pl

from narrative_assets.export.kind import Chunk, Kind
from narrative_assets.export.selection import Selection, of_worlds, selected_worlds
from narrative_assets.parallel import Progress
from narrative_assets.pipeline.freshness import require_transitions
from narrative_assets.store.schema import dynamics
from narrative_assets.store.table_store import TableStore

_CHOICE = ("from_encounter", "via_option", "via_reaction", "to_encounter")
_OPERATOR = ("character", "property", "delta", "perceived", "spool", "value_before", "value_after")


def traced_worlds(store: TableStore, selection: Selection, progress: Progress) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield the selected worlds, or raise if a run that stopped early has left some without their transitions."""
    traced = None
    for batch, worlds in selected_worlds(store, selection, progress):
        if batch != traced:
            require_transitions(store, batch)
            traced = batch
        yield batch, worlds


def _chunks(store: TableStore, selection: Selection, progress: Progress) -> Iterator[Chunk]:
    operator = pl.struct(pl.col("effect_type").alias("type"), *_OPERATOR).alias("operator")
    for batch, worlds in traced_worlds(store, selection, progress):
        rows = store.read(dynamics.TRANSITIONS, batch, where=of_worlds(worlds))
        rows = rows.join(worlds.select("world_id", "split"), on="world_id", maintain_order="left")
        yield Chunk(rows.select("world_id", "split", *_CHOICE, "effect_index", operator, "probability"), worlds)


TRANSITIONS = Kind(
    "transitions",
    "One row per effect of a reaction and destination, measured over 1,000 random plays of each accepted world. "
    "`operator` says what changed, and by how much on average; its fields are null for a reaction without effects. "
    "`probability` is the share of plays that take this reaction to this destination.",
    _chunks,
    one_file=True,
)
