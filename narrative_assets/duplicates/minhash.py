"""MinHash signatures that keep one byte of each minimum (Li and König's b-bit form).

Eight bytes make a band, so a signature is 32 integers, and each is ready to be a key for locality-sensitive hashing.
"""

import hashlib
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from narrative_assets.engine.vm import kernel

BANDS = 32
_HASHES = 8 * BANDS

Features: TypeAlias = NDArray[np.uint64]
Signatures: TypeAlias = NDArray[np.int64]
_Words: TypeAlias = NDArray[np.uint32]

# Not from a random generator, whose stream may change with numpy's version while signatures stay in stores.
_SALTS, _FACTORS = np.frombuffer(hashlib.shake_128(b"minhash").digest(8 * _HASHES), "<u4").reshape(2, -1) | np.uint32(1)


def signature(features: Features) -> Signatures | None:
    """Compute a set's MinHash signature, or None for an empty set, which resembles nothing."""
    if not len(features):
        return None
    keys = (splitmix64(features) >> np.uint64(32)).astype(np.uint32)
    least = np.full(_HASHES, np.iinfo(np.uint32).max, np.uint32)
    _lower(least, keys, _SALTS, _FACTORS)
    return least.astype(np.uint8).view("<i8")


@kernel
def _lower(least: _Words, keys: _Words, salts: _Words, factors: _Words) -> None:
    for key in keys:
        for n in range(len(least)):
            least[n] = min(least[n], np.uint32((key ^ salts[n]) * factors[n]))


def similarity(first: Signatures, second: Signatures) -> NDArray[np.float64]:
    """Estimate the Jaccard similarity of each row of `first` to the same row of `second`."""
    return np.asarray(np.count_nonzero(first.view(np.uint8) == second.view(np.uint8), axis=-1) / _HASHES)


def splitmix64(values: Features) -> Features:
    """Apply SplitMix64's finalizer, so that every bit of the result depends on every bit of the value."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
