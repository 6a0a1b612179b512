"""An estimate of the tokens that a byte-pair tokenizer makes of a text, which needs no vocabulary.

A token is up to eight letters, up to two punctuation marks, one digit, one line break, or one character beyond ASCII.
Spaces are free, since such tokenizers join a space to the word after it.
"""

import string

import numpy as np

_FREE, _LETTER, _MARK, _SINGLE = range(4)
_PER_TOKEN = np.array([1, 8, 2, 1])


def _kind(byte: int) -> int:
    if chr(byte) in string.ascii_letters:
        return _LETTER
    if chr(byte) in string.punctuation:
        return _MARK
    # In UTF-8, each character beyond ASCII has exactly one byte from 0xC0 up.
    return _SINGLE if chr(byte) in string.digits + "\n" or byte >= 0xC0 else _FREE


_KINDS = bytes(map(_kind, range(256)))


def estimate_tokens(text: str) -> int:
    kinds = np.frombuffer(bytes([_FREE]) + text.encode().translate(_KINDS) + bytes([_FREE]), np.uint8)
    starts = np.flatnonzero(kinds[1:] != kinds[:-1]) + 1
    runs, lengths = kinds[starts[:-1]], np.diff(starts)
    return int(np.ceil(lengths / _PER_TOKEN[runs])[runs != _FREE].sum())
