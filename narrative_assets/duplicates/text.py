"""What a world says, as a set of short runs of words."""

import zlib
from collections.abc import Iterable

import numpy as np

from narrative_assets.duplicates.minhash import Features, splitmix64
from narrative_assets.quality.language import words

# Short, so that a copy with its characters renamed keeps most of its runs.
_RUN = 3


def text_features(texts: Iterable[str]) -> Features:
    """Hash the word trigrams within each passage. Case, punctuation and the order of passages do not count."""
    codes: list[int] = []
    gap = [0] * (_RUN - 1)
    for text in texts:
        codes += map(zlib.crc32, " ".join(words(text)).encode().split())
        codes += gap
    stream = np.array(codes, np.uint64)
    starts = np.flatnonzero(stream)
    runs = stream[starts]
    for offset in range(1, _RUN):
        runs = splitmix64(runs) + stream[starts + offset]
    return runs
