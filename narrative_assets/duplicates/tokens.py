"""An estimate of the tokens that a byte-pair tokenizer makes of a text, which needs no vocabulary.

A token is up to eight letters, up to two punctuation marks, one digit, one line break, or one character beyond ASCII.
Spaces are free, since such tokenizers join a space to the word after it. It then takes the place of one letter.
"""

import string

import numpy as np
from numpy.typing import NDArray

from narrative_assets.engine.vm import kernel

_FREE, _LETTER, _MARK, _SINGLE = range(4)
_PER_TOKEN = np.array([0, 8, 2, 1])


def _kind(byte: int) -> int:
    if chr(byte) in string.ascii_letters:
        return _LETTER
    if chr(byte) in string.punctuation:
        return _MARK
    # In UTF-8, each character beyond ASCII has exactly one byte from 0xC0 up.
    return _SINGLE if chr(byte) in string.digits + "\n" or byte >= 0xC0 else _FREE


_KINDS = np.array([_kind(byte) for byte in range(256)], np.uint8)


def estimate_tokens(text: str) -> int:
    """Estimate how many tokens a byte-pair tokenizer makes of the text."""
    return _count(np.frombuffer(text.encode(), np.uint8))


@kernel
def _count(text: NDArray[np.uint8]) -> int:
    tokens, last, room = 0, _FREE, 0
    for byte in text:
        kind = _KINDS[byte]
        begins = (kind != last) | (room == 0)
        tokens += begins & (kind != _FREE)
        joined = (kind == _LETTER) & (last == _FREE) & (tokens > 1)
        last, room = kind, (_PER_TOKEN[kind] - joined if begins else room) - 1
    return tokens
