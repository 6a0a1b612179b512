"""Fills a batch with its configs."""

from typing import Annotated

import msgspec
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import config_row, config_space, has_grown, numbered_configs, numbering
from narrative_assets.pipeline.stage import Stage
from narrative_assets.store.batches import is_numbered
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS
from narrative_assets.store.table_store import TableStore


class Options(msgspec.Struct):
    """What one run may set."""

    worlds: Annotated[int | None, msgspec.Meta(description="Fill the batch only this far. A later run tops it up.")]


def fill_configs(store: TableStore, batch: str, count: int | None = None) -> int:
    """Top the batch up to `count` configs, or until it is full, and give the number added. It never shrinks."""
    if not is_numbered(batch):
        return 0
    size = store.settings.batch_size
    if count is not None and not 1 <= count <= size:
        raise NarrativeError(f"A batch holds 1 to {size:,} configs, not {count:,}.")
    with store.lock(f"configs-{batch}"):
        fixed, first = numbering(store), int(batch) * size
        if not has_grown(store):
            store.forget_if_missing(CONFIGS, batch)
        present = store.read(CONFIGS, batch)
        # A file that was lost is filled as far as its replies go.
        end = max(first + (count or size), 0 if present.height else _answered(store, batch))
        numbers = range(first + present.height, end)
        if numbers:
            config_space(store).config(store.settings.seed, end - 1)  # This raises if the space is too small.
        rows = [config_row(config, batch) for config in numbered_configs(store, numbers).values()]
        store.fix_numbering(fixed)
        if rows:
            store.write(CONFIGS, batch, pl.concat([present, CONFIGS.frame(rows)]))
    return len(rows)


def _answered(store: TableStore, batch: str) -> int:
    """Give the number after that of the last config which has an attempt."""
    if store.damaged(batch, GENERATIONS):
        return 0
    numbers = store.read(GENERATIONS, batch, "config_id")["config_id"]
    return max((number + 1 for number in numbers if number is not None), default=0)


def _is_current(store: TableStore, batch: str) -> bool:
    return not is_numbered(batch) or store.path(CONFIGS, batch).exists() or not _answered(store, batch)


STAGE = Stage(
    "configs",
    "What each story should be. Config n depends only on the seed, the catalogue and n, so batches are independent.",
    lambda context: fill_configs(context.store, context.batch, context.options.get("worlds")),
    tables=(CONFIGS,),
    is_current=_is_current,
    options=Options,
)
