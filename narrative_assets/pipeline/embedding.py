"""Embeds the worlds that no search by meaning has seen yet. It is no part of the Dagster graph."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from narrative_assets.phase import meaning
from narrative_assets.phase.vectors import as_column
from narrative_assets.pipeline.per_world import playable_ids
from narrative_assets.pipeline.stage import Frames, Stage
from narrative_assets.reading import load
from narrative_assets.store.home import Store
from narrative_assets.store.schema.phase import TEXT_VECTORS
from narrative_assets.store.schema.worlds import DOCUMENTS

STAGE = Stage("embeddings", (TEXT_VECTORS,))

_WORLDS_AT_ONCE = 256


def embed_store(store: Store, tell: Callable[[str], None]) -> int:
    """Gives the number of worlds embedded. Each batch is kept as soon as it is done."""
    return sum(
        STAGE.update(
            store, batch, meaning.RECIPE, partial(playable_ids, store, batch), partial(_embedded, store, batch, tell)
        )
        for batch in store.parts(DOCUMENTS)
    )


def _embedded(store: Store, batch: str, tell: Callable[[str], None], missing: list[str], _: Frames) -> Iterator[Frames]:
    documents = store.read(DOCUMENTS, batch, "world_id", "document", where=pl.col("world_id").is_in(missing))
    for number, some in enumerate(documents.iter_slices(_WORLDS_AT_ONCE)):
        tell(f"batch {batch}: embedding for the first time {number * _WORLDS_AT_ONCE:,}/{documents.height:,}")
        codes = meaning.embed([meaning.opening(load(document.encode())) for document in some["document"]])
        yield {TEXT_VECTORS: some.select("world_id").with_columns(vector=as_column(codes))}
