"""Fills a batch with its configs."""

from pathlib import Path
from typing import Annotated

import msgspec
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import check_numbering, config_row, config_space
from narrative_assets.pipeline.stage import Stage
from narrative_assets.settings import IMPORTED
from narrative_assets.store.schema.generation import CONFIGS
from narrative_assets.store.table_store import TableStore


class Options(msgspec.Struct):
    """What one run may set."""

    worlds: Annotated[int | None, msgspec.Meta(description="Fill the batch only this far. A later run tops it up.")]


def fill_configs(store: TableStore, batch: str, count: int | None = None) -> int:
    """Top the batch up to `count` configs, or until it is full, and give the number added. It never shrinks."""
    if batch == IMPORTED:
        return 0
    size, space = store.settings.batch_size, config_space(store)
    if count is not None and not 1 <= count <= size:
        raise NarrativeError(f"A batch holds 1 to {size:,} configs, not {count:,}.")
    with store.lock(f"configs-{batch}"):
        present = store.read(CONFIGS, batch)
        numbers = range(int(batch) * size + present.height, int(batch) * size + (count or size))
        rows = [config_row(space.config(store.settings.seed, n), batch) for n in numbers]
        check_numbering(store)
        if rows:
            store.write(CONFIGS, batch, pl.concat([present, CONFIGS.frame(rows)]))
    return len(rows)


def _find_damage(store: TableStore, batch: str) -> list[Path]:
    return store.damaged(batch, CONFIGS, owed=batch != IMPORTED)


STAGE = Stage(
    "configs",
    "What each story should be. Config n depends only on the seed and n, so any batch can be built alone.",
    lambda context: fill_configs(context.store, context.batch, context.options.get("worlds")),
    tables=(CONFIGS,),
    find_damage=_find_damage,
    remedy="Restore it from a copy. Failing that, remove it and run `narrative run` as before.",
    options=Options,
)
