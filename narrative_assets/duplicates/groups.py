"""Groups of similar signatures, in time and memory that grow in step with their number."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from narrative_assets.duplicates.minhash import BANDS, Signatures, similarity

THRESHOLD = 0.7
# A world is compared with this many others in a bucket, so that a crowded bucket cannot take quadratic time.
_WINDOW = 32
_PAIRS_AT_ONCE = 50_000

Rows: TypeAlias = NDArray[np.int64]


def group(signatures: Signatures) -> Rows:
    """Return, for each row, the first row that a chain of near duplicates joins it to: itself if there is none."""
    firsts = np.arange(len(signatures))
    for band in range(BANDS):
        order = np.argsort(signatures[:, band], kind="stable")
        keys, places = signatures[order, band], np.arange(len(order))
        for distance in range(1, _WINDOW + 1):
            places = places[places + distance < len(order)]
            places = places[keys[places] == keys[places + distance]]
            if not len(places):
                break
            left, right = order[places], order[places + distance]
            apart = firsts[left] != firsts[right]
            left, right = left[apart], right[apart]
            near = similarities(signatures, left, right) >= THRESHOLD
            firsts = joined(firsts, left[near], right[near])
    return firsts


def similarities(signatures: Signatures, left: Rows, right: Rows) -> NDArray[np.float64]:
    """Estimate the Jaccard similarity of each pair of rows in `left` and `right`."""
    found = np.empty(len(left))
    for start in range(0, len(left), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        found[part] = similarity(signatures[left[part]], signatures[right[part]])
    return found


def joined(firsts: Rows, left: Rows, right: Rows) -> Rows:
    """Join each row of `left` to the same row of `right`, and return the first row of each row's group."""
    while (apart := firsts[left] != firsts[right]).any():
        left, right, firsts = left[apart], right[apart], firsts.copy()
        np.minimum.at(firsts, np.maximum(firsts[left], firsts[right]), np.minimum(firsts[left], firsts[right]))
        while not np.array_equal(shortened := firsts[firsts], firsts):
            firsts = shortened
    return firsts
