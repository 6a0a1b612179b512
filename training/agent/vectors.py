"""Texts that can be searched by their words, in FAISS."""

import math
import zlib
from functools import lru_cache

import faiss
import numpy as np
from numpy.typing import NDArray

from narrative_assets.quality.language import words

_DIMENSIONS = 256
# Below this, a flat search is as fast. It also leaves the 39 vectors for each list that training needs.
FEWEST_FOR_IVF = 2048
_PROBED_SHARE = 0.2
_SHORTEST_WORD = 4


@lru_cache(maxsize=4096)
def embedded(text: str) -> NDArray[np.float32]:
    """A hashed set of words, of unit length. It needs no model, and short words say too little to count."""
    vector = np.zeros((1, _DIMENSIONS), np.float32)
    for code in {zlib.crc32(word.encode()) for word in words(text) if len(word) >= _SHORTEST_WORD}:
        vector[0, code % _DIMENSIONS] += 1 if code >> 31 else -1
    return vector / np.float32(max(float(np.linalg.norm(vector)), 1.0))


class TextIndex:
    """Flat at first. With `may_partition` it becomes an inverted file, which is trained anew each time it doubles."""

    def __init__(self, may_partition: bool) -> None:
        self.texts: list[str] = []
        self._known: set[str] = set()
        self._index: faiss.Index = faiss.IndexFlatIP(_DIMENSIONS)
        self._partition_at = FEWEST_FOR_IVF if may_partition else math.inf

    def add(self, text: str) -> None:
        if text in self._known:
            return
        self._known.add(text)
        self.texts.append(text)
        self._index.add(embedded(text))
        if len(self.texts) >= self._partition_at:
            vectors, lists = np.concatenate([embedded(each) for each in self.texts]), math.isqrt(len(self.texts))
            self._index = faiss.index_factory(_DIMENSIONS, f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
            self._index.train(vectors)
            self._index.add(vectors)
            faiss.extract_index_ivf(self._index).nprobe = math.ceil(lists * _PROBED_SHARE)
            self._partition_at *= 2

    def nearest(self, query: str, count: int) -> list[str]:
        if not (count and self.texts):
            return []
        return [self.texts[row] for row in self._index.search(embedded(query), count)[1][0] if row >= 0]
