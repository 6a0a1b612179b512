"""Gives every playable world of a batch, rejected ones too, its signatures and its size in tokens."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from narrative_assets.duplicates.minhash import Features, signature
from narrative_assets.duplicates.structure import structure_features
from narrative_assets.duplicates.text import passages, text_features
from narrative_assets.pipeline.stage import Frames, Stage
from narrative_assets.pipeline.tokens import estimate_tokens
from narrative_assets.pipeline.work import Progress, in_chunks, silently
from narrative_assets.reading import load
from narrative_assets.store.home import Store
from narrative_assets.store.schema.corpus import SIGNATURES
from narrative_assets.store.schema.worlds import DOCUMENTS

# Raise this when a row can change, so that stores never compare signatures of two kinds.
SIGNATURES_VERSION = 1
STAGE = Stage("signatures", (SIGNATURES,))


def sign_batch(store: Store, batch: str, progress: Progress = silently) -> int:
    """Gives the number of worlds signed."""

    def compute(missing: list[str], _: Frames) -> Iterator[Frames]:
        documents = store.read(DOCUMENTS, batch, "world_id", "document", where=pl.col("world_id").is_in(missing))
        return in_chunks(_sign_chunk, documents.rows(), store.settings.workers, progress)

    return STAGE.update(
        store,
        batch,
        recipe=str(SIGNATURES_VERSION),
        keys=lambda: store.read(DOCUMENTS, batch, "world_id")["world_id"].to_list(),
        compute=compute,
    )


def _sign_chunk(documents: Sequence[tuple[str, ...]]) -> Frames:
    return {SIGNATURES: SIGNATURES.frame(_row(name, document) for name, document in documents)}


def _row(name: str, document: str) -> dict[str, Any]:
    world = load(document.encode())
    texts = [text for text in passages(world) if text]
    return {
        "world_id": name,
        "tokens": estimate_tokens(document),
        "text_tokens": estimate_tokens("\n".join(texts)),
        "text_minhash": _bands(text_features(texts)),
        "structure_minhash": _bands(structure_features(world)),
    }


def _bands(features: Features) -> list[int] | None:
    bands = signature(features)
    return None if bands is None else list(bands.tolist())
