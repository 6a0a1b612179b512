"""Embeddings of text, from all-MiniLM-L6-v2. Nothing here runs until a search by meaning asks for it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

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
INSTALL_HINT = "in the project's folder, pip install '.[embeddings]'"
# The length that the model was trained on.
_TOKENS = 128
# Change this with anything that changes an embedding, so that stores make them again.
RECIPE = f"1 {MODEL} {_TOKENS}"

_CHARACTERS = 10 * _TOKENS
_TEXTS_AT_ONCE = 16


def is_installed() -> bool:
    """Tell whether the packages of the `embeddings` extra are installed."""
    return all(find_spec(package) is not None for package in ("torch", "transformers"))


def opening(world: World) -> str:
    """Return the text to embed: a world's title, blurb and encounters, with the named start first."""
    encounters = sorted(world.encounters, key=lambda encounter: encounter.id != world.start)
    parts = (f"{world.title}.", plain_text(world.about), *(plain_text(encounter.text) for encounter in encounters))
    return " ".join(parts)[:_CHARACTERS]


def embed(texts: Sequence[str]) -> Codes:
    """Embed each text as the mean of its token embeddings, which is how the model is meant to be read."""
    import torch

    tokenizer, model = _model()
    sums = []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        some = list(texts[start : start + _TEXTS_AT_ONCE])
        tokens = tokenizer(some, padding=True, truncation=True, max_length=_TOKENS, return_tensors="pt")
        with torch.inference_mode():
            sums.append((model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1).numpy())
    return quantized(np.concatenate(sums))


@cache
def _model() -> tuple[Any, Any]:
    import transformers

    library: Any = transformers
    library.logging.disable_progress_bar()

    def loaded(**options: bool) -> tuple[Any, Any]:
        tokenizer = library.AutoTokenizer.from_pretrained(MODEL, **options)
        return tokenizer, library.AutoModel.from_pretrained(MODEL, **options)

    try:
        try:
            # Once it is cached, a search asks no server.
            return loaded(local_files_only=True)
        except (OSError, ValueError):
            return loaded()
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise NarrativeError(f"Cannot load {MODEL} ({cause}). --lexical ranks by words, without it.") from error


EMBEDDINGS = IncrementalTables("embeddings", (TEXT_VECTORS,))

_WORLDS_AT_ONCE = 256


def embed_store(store: TableStore, tell: Callable[[str], None]) -> int:
    """Embed the worlds that lack a vector, saving each batch as it is done, and return their number."""
    return sum(
        EMBEDDINGS.update(
            store, batch, RECIPE, partial(playable_ids, store, batch), partial(_embedded, store, batch, tell)
        )
        for batch in store.parts(DOCUMENTS)
    )


def _embedded(
    store: TableStore, batch: str, tell: Callable[[str], None], missing: list[str], _: Frames
) -> Iterator[Frames]:
    documents = store.read(DOCUMENTS, batch, "world_id", "document", where=pl.col("world_id").is_in(missing))
    for number, some in enumerate(documents.iter_slices(_WORLDS_AT_ONCE)):
        tell(f"batch {batch}: embedding for the first time {number * _WORLDS_AT_ONCE:,}/{documents.height:,}")
        codes = embed([opening(load(document.encode())) for document in some["document"]])
        yield {TEXT_VECTORS: some.select("world_id").with_columns(vector=as_column(codes))}
