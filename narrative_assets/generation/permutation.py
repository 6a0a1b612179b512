"""Numbering without repeats: a keyed shuffle of a range too large to list, and combinations by their rank."""

from hashlib import blake2b
from math import comb

_ROUNDS = 6


def permute(n: int, size: int, key: int) -> int:
    """The place of `n` in a shuffle of range(size): a Feistel network, walked until it lands inside the range."""
    if not 0 <= n < size:
        raise ValueError(f"{n} is outside range({size})")
    half = ((size - 1).bit_length() + 1) // 2
    mask = (1 << half) - 1
    while True:
        left, right = n >> half, n & mask
        for turn in range(_ROUNDS):
            noise = int.from_bytes(blake2b(f"{key} {turn} {right}".encode()).digest(), "big")
            left, right = right, left ^ (noise & mask)
        n = left << half | right
        if n < size:
            return n


def combination(rank: int, count: int, length: int) -> list[int]:
    """The subset of range(count) with `length` members that has this rank, in rising order."""
    members = []
    for remaining in range(length, 0, -1):
        count -= 1
        while comb(count, remaining) > rank:
            count -= 1
        rank -= comb(count, remaining)
        members.append(count)
    return members[::-1]
