"""How much a set of stories repeats itself: its compression ratio, and the runs of words that its stories share.

Both figures grow with the amount of text, so they are taken on a fixed amount: 60 passages of 300 words.
"""

import gzip
import random
import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from narrative_assets.engine.game import Game
from narrative_assets.evaluation.transcripts import random_turns
from narrative_assets.storyworld.model import World

PASSAGES = 60
WORDS = 300
DRAWS = 5
_WORD = re.compile(r"\w+(?:['’]\w+)*")


class Variety(NamedTuple):
    """The means of the draws. Lower is more varied. With fewer than `PASSAGES` passages, the figures are too low."""

    gzip_ratio: float
    shared_4grams: float
    shared_8grams: float
    passages: int


def play_text(world: World, chance: random.Random) -> str:
    """Play a world once at random, and give what the player read: each scene, the chosen option and its reaction."""
    game = Game(world)
    parts = [text for turn in random_turns(game, chance) for text in (turn.scene, turn.chosen, turn.outcome)]
    return "\n".join([*parts, game.text])


def words(text: str) -> list[str]:
    """Split a text into lower-cased words, without its punctuation."""
    return _WORD.findall(text.lower())


def measure(documents: Sequence[str], seed: int = 0) -> Variety | None:
    """Measure the variety of documents. Those under `WORDS` words are left out, and fewer than two give None."""
    long_enough = [each for each in map(words, documents) if len(each) >= WORDS]
    if len(long_enough) < 2:
        return None
    chance, size = random.Random(seed), min(PASSAGES, len(long_enough))
    draws = [[_window(each, chance) for each in chance.sample(long_enough, size)] for _ in range(DRAWS)]
    return Variety(
        fmean(map(gzip_ratio, draws)),
        fmean(shared_ngrams(passages, 4) for passages in draws),
        fmean(shared_ngrams(passages, 8) for passages in draws),
        size,
    )


def gzip_ratio(passages: Sequence[Sequence[str]]) -> float:
    """Divide the size of the passages, joined, by their size after gzip."""
    text = "\n".join(" ".join(passage) for passage in passages).encode()
    return len(text) / len(gzip.compress(text))


def shared_ngrams(passages: Sequence[Sequence[str]], n: int) -> float:
    """Give the mean share of a passage's distinct runs of `n` words that also stand in another passage."""
    runs = [{tuple(passage[at : at + n]) for at in range(len(passage) - n + 1)} for passage in passages]
    holders = Counter(run for own in runs for run in own)
    return fmean(sum(holders[run] > 1 for run in own) / len(own) for own in runs)


def _window(document: list[str], chance: random.Random) -> list[str]:
    start = chance.randrange(len(document) - WORDS + 1)
    return document[start : start + WORDS]
