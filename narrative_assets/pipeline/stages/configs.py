"""Fills a batch with its configs."""

import msgspec
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import check_numbering, config_space
from narrative_assets.settings import IMPORTED
from narrative_assets.store.schema.generation import CONFIGS
from narrative_assets.store.table_store import TableStore


def batches_for(store: TableStore, worlds: int) -> dict[str, int]:
    """How far each batch must be filled to hold the first `worlds` configs."""
    size, names = store.settings.batch_size, store.settings.batch_names()
    if not 1 <= worlds <= size * len(names):
        raise NarrativeError(
            f"Ask for 1 to {size * len(names):,} worlds, not {worlds:,}: there are {len(names):,} batches of {size:,}"
            " (`batches` in narrative.toml)."
        )
    return {name: min(size, worlds - first) for name, first in zip(names, range(0, worlds, size), strict=False)}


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
        rows = [{"batch": batch, **msgspec.to_builtins(space.config(store.settings.seed, n))} for n in numbers]
        check_numbering(store)
        if rows:
            store.write(CONFIGS, batch, pl.concat([present, CONFIGS.frame(rows)]))
    return len(rows)
