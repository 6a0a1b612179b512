"""A file for the editor for each world, and an index of them."""

from collections.abc import Iterator

import polars as pl

from narrative_assets.export.documents import CHANGED, editor_files
from narrative_assets.export.kind import Chunk, Kind
from narrative_assets.export.selection import Selection, selected_worlds
from narrative_assets.parallel import Progress
from narrative_assets.store.table_store import TableStore


def _chunks(store: TableStore, selection: Selection, progress: Progress) -> Iterator[Chunk]:
    for batch, worlds in selected_worlds(store, selection, progress):
        files, changed = editor_files(store, batch, worlds)
        index = worlds.drop("batch", "generation_id").with_columns(file=pl.col("world_id") + ".json")
        yield Chunk(index, worlds, {f"{name}.json": data for name, data in files.items()}, {CHANGED: changed})


WORLDS = Kind(
    "worlds",
    "Each `<world_id>.json` is an accepted storyworld that opens in the SweepWeave editor. "
    "The dataset is their index: one row per world, with the name of its `file`.",
    _chunks,
)
