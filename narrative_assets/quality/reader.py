"""The judge's optional reader: embeddings of the passages, and how near they are to a theme."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from narrative_assets.embeddings import embed
from narrative_assets.quality.cohesion import Matrix
from narrative_assets.quality.request import related_words

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# A story is about whatever its most telling scenes are about.
_TELLING_SHARE = 0.3
_USUAL_NEARNESS, _CLEAR_NEARNESS = 0.2, 0.45


def read_passages(texts: Sequence[str]) -> Matrix:
    """Embed passages as unit vectors."""
    vectors = embed(texts, MODEL)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def theme_nearness(passages: Matrix, theme: str) -> float:
    """Give 0 if half of the built-in themes suit the story better than this one, and 1 if hardly any does."""
    rivals = _nearness(passages, _phrases(tuple(f"A story of {name}." for name in related_words())))
    [own] = _nearness(passages, _phrases((f"A story of {theme}.",)))
    return float(np.clip(((rivals <= own + 1e-4).mean() - 0.5) / 0.4, 0, 1).round(2))


def setting_nearness(passages: Matrix, setting: str) -> float:
    """Say from 0 to 1 how near the story comes to its setting."""
    nearness = float((passages @ _phrases((setting,)).T).max())
    return round(min(1.0, max(0.0, (nearness - _USUAL_NEARNESS) / (_CLEAR_NEARNESS - _USUAL_NEARNESS))), 2)


@lru_cache(maxsize=512)
def _phrases(texts: tuple[str, ...]) -> Matrix:
    return read_passages(texts)


def _nearness(passages: Matrix, phrases: Matrix) -> Matrix:
    best: Matrix = np.sort(passages @ phrases.T, axis=0)[-max(1, round(_TELLING_SHARE * len(passages))) :].mean(0)
    return best
