"""The splits that worlds have been given. They are kept in two tables, so that losing one file moves no world."""

import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.store.schema.corpus import ASSIGNED_SPLITS, SPLIT_NAMES, SPLITS, WHOLE
from narrative_assets.store.table_store import RESTORE, TableStore

LOCK = "splits"


def are_lost(store: TableStore) -> bool:
    """Say whether splits were given, and neither table has them any more."""
    written = [table for table in (SPLITS, ASSIGNED_SPLITS) if store.parts(table)]
    return bool(written) and len(store.damaged(WHOLE, *written)) == len(written)


def assigned(store: TableStore) -> pl.DataFrame:
    """Read the `drawn_split` of each `world_id` that has one, from whichever tables are sound."""
    if are_lost(store):
        raise NarrativeError(f"{store.path(SPLITS, WHOLE)} is lost or damaged, and the splits with it. {RESTORE}")
    frames = [ASSIGNED_SPLITS.frame() if store.damaged(WHOLE, ASSIGNED_SPLITS) else store.read(ASSIGNED_SPLITS, WHOLE)]
    if not store.damaged(WHOLE, SPLITS):
        # A file from before plots could be held out has only `split`.
        rows = store.read(SPLITS, WHOLE, "world_id", "split", "drawn_split")
        frames.append(rows.select("world_id", drawn_split=pl.coalesce("drawn_split", "split")))
    return combined(*frames)


def assign(store: TableStore, splits: pl.DataFrame) -> None:
    """Record the `drawn_split` that each `world_id` had elsewhere. It holds from the next time that splits are made."""
    with store.lock(LOCK):
        earlier = assigned(store)
        if not (rows := combined(earlier, splits)).equals(earlier):
            store.write(ASSIGNED_SPLITS, WHOLE, rows)


def combined(*frames: pl.DataFrame) -> pl.DataFrame:
    """Give one row for each world. Of two splits, the one that is nearer to train wins."""
    first = pl.col("drawn_split").cast(pl.Enum(SPLIT_NAMES)).min().cast(pl.String)
    rows = pl.concat([frame.select(*ASSIGNED_SPLITS.schema) for frame in frames]).drop_nulls()
    return rows.group_by("world_id").agg(first).sort("world_id")
