"""What a world says, as a set of short runs of words."""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np

from narrative_assets.duplicates.minhash import Features, splitmix64
from narrative_assets.quality.language import words
from narrative_assets.storyworld.model import World
from narrative_assets.storyworld.scripts import plain_text

# Short, so that a copy with its characters renamed keeps most of its runs.
_RUN = 3


def passages(world: World) -> Iterator[str]:
    """Yield the text of each encounter, option and reaction, on every branch."""
    for encounter in world.encounters:
        yield plain_text(encounter.text)
        for option in encounter.options:
            yield plain_text(option.text)
            yield from (plain_text(reaction.text) for reaction in option.reactions)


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
