"""VR-CLI (Gurung and Lapata, 2025): a prediction is worth what it takes off the perplexity of the true outcome."""

import hashlib
import math
from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import Protocol

import msgspec

from narrative_assets.quality.language import words

# The least improvement, in percent, that earns each reward.
_LEVELS = ((2.0, 1.0), (1.0, 0.9), (0.05, 0.5))
_LONGEST_OUTCOME = 300


class Scorer(Protocol):
    """A source of perplexities. `name` tells its model from every other."""

    name: str

    def perplexities(self, prefix: str, middles: Sequence[str], outcome: str) -> list[float]:
        """Return the perplexity of the outcome alone, after the prefix and each of the middles."""


class WordScorer:
    """A cache language model: a word is likelier the more of the context it is. It needs no weights."""

    name = "words"
    _VOCABULARY = 5000

    def perplexities(self, prefix: str, middles: Sequence[str], outcome: str) -> list[float]:
        """Return the outcome's perplexity under the word counts of the prefix and each middle."""
        wanted, far = words(outcome) or [""], Counter(words(prefix))
        usual = [0.4 * far[word] / max(1, far.total()) + 0.3 / self._VOCABULARY for word in wanted]
        found = []
        for near in (Counter(words(middle)) for middle in middles):
            probs = (base + 0.3 * near[word] / max(1, near.total()) for word, base in zip(wanted, usual, strict=True))
            found.append(math.exp(-sum(map(math.log, probs)) / len(wanted)))
        return found


class CachedScorer:
    """An LRU cache around a scorer."""

    def __init__(self, scorer: Scorer, size: int = 10_000) -> None:
        self.name, self._scorer, self._size = scorer.name, scorer, size
        self._known: OrderedDict[bytes, float] = OrderedDict()
        self.asked = self.computed = 0

    def perplexities(self, prefix: str, middles: Sequence[str], outcome: str) -> list[float]:
        """Return the perplexities, computing only those that are not cached."""
        keys = [hashlib.sha256(msgspec.json.encode([self.name, prefix, each, outcome])).digest() for each in middles]
        if missing := {key: middle for key, middle in zip(keys, middles, strict=True) if key not in self._known}:
            computed = self._scorer.perplexities(prefix, [*missing.values()], outcome)
            self._known.update(zip(missing, computed, strict=True))
        self.asked, self.computed = self.asked + len(keys), self.computed + len(missing)
        found = [self._known[key] for key in keys]
        for key in keys:
            self._known.move_to_end(key)
        while len(self._known) > self._size:
            self._known.popitem(last=False)
        return found


def scorer_inputs(state: str, command: str, predictions: Sequence[str], outcome: str) -> tuple[str, list[str], str]:
    """Return the prefix, middles and outcome for a scorer. The first middle has no prediction."""
    middles = ["Outcome:\n", *(f"Expected: {prediction}\nOutcome:\n" for prediction in predictions)]
    return f"{state}\n\nCommand: {command}\n", middles, outcome[:_LONGEST_OUTCOME]


def improvements(scorer: Scorer, state: str, command: str, predictions: Sequence[str], outcome: str) -> list[float]:
    """Return the percentage of the outcome's perplexity that each prediction removes: 0 if it is empty."""
    if not outcome:
        return [0.0] * len(predictions)
    plain, *informed = scorer.perplexities(*scorer_inputs(state, command, predictions, outcome))
    return [100 * (1 - each / plain) for each in informed]


def vrcli_reward(improvement: float, continuous: bool) -> float:
    """Turn an improvement in percent into a reward: in four levels, or in proportion."""
    if continuous:
        return max(0.0, improvement / 100)
    return next((reward for least, reward in _LEVELS if improvement >= least), 0.0)
