"""Embeddings of text, from all-MiniLM-L6-v2. Nothing here runs until a search by meaning asks for it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from narrative_assets import embeddings
from narrative_assets.errors import NarrativeError
from narrative_assets.phase.vectors import Codes, as_column, quantized
from narrative_assets.reading import load
from narrative_assets.store.incremental import Frames, IncrementalTables
from narrative_assets.store.lookup import playable_ids
from narrative_assets.store.schema.phase import TEXT_VECTORS
from narrative_assets.store.schema.worlds import DOCUMENTS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import World
from narrative_assets.storyworld.scripts import plain_text

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Change this with anything that changes an embedding, so that stores make them again.
RECIPE = f"1 {MODEL} {embeddings.TOKENS}"

_CHARACTERS = 10 * embeddings.TOKENS
_WORLDS_AT_ONCE = 256

EMBEDDINGS = IncrementalTables("embeddings", (TEXT_VECTORS,))


def opening(world: World) -> str:
    """Return the text to embed: a world's title, blurb and encounters, with the named start first."""
    encounters = sorted(world.encounters, key=lambda encounter: encounter.id != world.start)
    parts = (f"{world.title}.", plain_text(world.about), *(plain_text(encounter.text) for encounter in encounters))
    return " ".join(parts)[:_CHARACTERS]


def embed(texts: Sequence[str]) -> Codes:
    """Embed texts as the store keeps them."""
    try:
        return quantized(embeddings.embed(texts, MODEL))
    except NarrativeError as error:
        raise NarrativeError(f"{error} --lexical ranks by words, without it.") from error


def embedded_files(store: TableStore, cache: TableStore, tell: Callable[[str], None]) -> list[Path]:
    """List a file of embeddings for each batch. Those that the store lacks are made, and kept in `cache`."""
    files = []
    for batch in store.parts(DOCUMENTS):
        ids = partial(playable_ids, store, batch)
        holder = store if EMBEDDINGS.is_current(store, batch, RECIPE, ids()) else cache
        if holder is cache:
            EMBEDDINGS.update(cache, batch, RECIPE, ids, partial(_embedded, store, batch, tell))
        files.append(holder.path(TEXT_VECTORS, batch))
    return files


def _embedded(
    store: TableStore, batch: str, tell: Callable[[str], None], missing: list[str], _: Frames
) -> Iterator[Frames]:
    documents = store.read(DOCUMENTS, batch, "world_id", "document", where=pl.col("world_id").is_in(missing))
    for number, some in enumerate(documents.iter_slices(_WORLDS_AT_ONCE)):
        tell(f"batch {batch}: embedding for the first time {number * _WORLDS_AT_ONCE:,}/{documents.height:,}")
        codes = embed([opening(load(document.encode())) for document in some["document"]])
        yield {TEXT_VECTORS: some.select("world_id").with_columns(vector=as_column(codes))}
