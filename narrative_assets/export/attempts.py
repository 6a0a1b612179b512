"""Every attempt of a batch, with the verdict on it."""

import polars as pl

from narrative_assets.export.selection import AUTHOR
from narrative_assets.store.lookup import is_kept
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.schema.worlds import ORIGINS, WORLDS
from narrative_assets.store.table_store import TableStore


def judged_attempts(store: TableStore, batch: str) -> pl.DataFrame:
    """Read a batch's attempts with their verdicts, in the order in which they were made.

    `world_id`, `accepted` and `reward` are null if nothing was judged. `removed` marks those of removed worlds.
    """
    attempts = store.read(GENERATIONS, batch, "batch", "generation_id", "config_id", "status", *AUTHOR)
    origins = store.read(ORIGINS, batch, "generation_id", "world_id")
    verdicts = origins.join(store.read(WORLDS, batch, "world_id", "accepted", "reward"), on="world_id")
    rows = attempts.join(verdicts, on="generation_id", how="left", maintain_order="left")
    return rows.with_columns(removed=~is_kept(store))
