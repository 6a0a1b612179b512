"""Gives every playable world of a batch, rejected ones too, its signatures and its size in tokens."""

from collections.abc import Sequence
from typing import Any

from narrative_assets.duplicates.minhash import Features, signature
from narrative_assets.duplicates.structure import structure_features
from narrative_assets.duplicates.text import nameless_passages, text_features
from narrative_assets.duplicates.tokens import estimate_tokens
from narrative_assets.pipeline.stage import PerWorld, Playable, per_world_stage
from narrative_assets.store.incremental import Frames, IncrementalTables
from narrative_assets.store.schema.corpus import SIGNATURES

# Raise this when a row can change, so that stores never compare signatures of two kinds.
SIGNATURES_VERSION = 2


def _rows(worlds: Sequence[Playable]) -> Frames:
    return {SIGNATURES: SIGNATURES.frame(map(_row, worlds))}


def _row(playable: Playable) -> dict[str, Any]:
    name, document, world, _ = playable
    texts = [text for text in world.passages() if text]
    return {
        "world_id": name,
        "tokens": estimate_tokens(document),
        "text_tokens": estimate_tokens("\n".join(texts)),
        "text_minhash": _bands(text_features(nameless_passages(world))),
        "structure_minhash": _bands(structure_features(world)),
    }


def _bands(features: Features) -> list[int] | None:
    bands = signature(features)
    return None if bands is None else list(bands.tolist())


STAGE = per_world_stage(
    "world_signatures",
    "Each playable world's size in tokens, and MinHash signatures of its text and of its structure.",
    IncrementalTables("signatures", (SIGNATURES,)),
    lambda store: PerWorld(str(SIGNATURES_VERSION), _rows),
)
