"""The manifest: every config, and what came of it."""

from collections.abc import Collection, Iterator

import polars as pl

from narrative_assets.duplicates.splits import drawn_split
from narrative_assets.export.attempts import judged_attempts
from narrative_assets.export.kind import Chunk, Kind
from narrative_assets.export.selection import Selection
from narrative_assets.parallel import Progress
from narrative_assets.store.schema import generation
from narrative_assets.store.schema.corpus import SPLITS, WHOLE
from narrative_assets.store.table_store import TableStore


def _chunks(store: TableStore, selection: Selection, progress: Progress) -> Iterator[Chunk]:
    batches = store.parts(generation.CONFIGS)
    for done, batch in enumerate(batches, 1):
        splits = store.read(SPLITS, WHOLE, "world_id", "split", where=pl.col("batch") == batch)
        attempts = judged_attempts(store, batch).join(splits, on="world_id", how="left", maintain_order="left")
        attempts = attempts.with_columns(accepted=pl.col("accepted") & ~pl.col("removed"))
        rows = _manifest(store.read(generation.CONFIGS, batch), attempts, store.settings.splits.held_out)
        if selection.split is not None:
            rows = rows.filter(split=selection.split)
        yield Chunk(rows, attempts.join(rows, on="config_id", how="semi").filter("accepted").unique("world_id"))
        progress(done, len(batches))


def _manifest(configs: pl.DataFrame, attempts: pl.DataFrame, held_out: Collection[str]) -> pl.DataFrame:
    last = pl.col("status").last()
    status = (
        pl.when(pl.col("accepted").any())
        .then(pl.lit("accepted"))
        .when(pl.col("removed").any())
        .then(pl.lit("removed"))
        .when(last != "ok")
        .then(last)
        .when(pl.col("world_id").last().is_not_null())
        .then(pl.lit("rejected"))
    )
    outcomes = attempts.group_by("config_id").agg(
        pl.col("split").drop_nulls().first(),
        status=status,
        attempts=pl.len().cast(pl.Int32),
        best_reward=pl.col("reward").filter(~pl.col("removed")).max(),
        world_ids=pl.col("world_id").filter("accepted").unique(maintain_order=True),
    )
    splits = map(drawn_split, configs["config_id"])
    drawn = pl.Series(["train" if split in held_out else split for split in splits], dtype=pl.String)
    return configs.join(outcomes, on="config_id", how="left", maintain_order="left").with_columns(
        pl.col("split").fill_null(drawn),
        pl.col("status").fill_null("pending"),
        pl.col("attempts").fill_null(0),
        pl.col("world_ids").fill_null([]),
    )


CONFIGS = Kind(
    "configs",
    "One row per config, a request for a story, with the `world_ids` of its accepted worlds. `status` is `accepted`, "
    "`rejected`, `removed`, `pending`, or the reason why its last attempt gave no whole reply.",
    _chunks,
    if_empty="There is no config to export. `narrative run` makes some; imported files have none.",
    one_file=True,
)
