"""Tells language from gibberish by statistics that human languages share, without a dictionary or a model."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

# Where spaces do not part words, or part heavily inflected ones, each character stands for a word: Thai, Lao,
# Tibetan, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Indic vowel signs and combining accents are not letters to `re`, but belong to their word.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0971-\u0dff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+")
_ONLY_LETTERS = {code: chr(code).lower() if chr(code).isalpha() else " " for code in range(128)}
_UNSPEAKABLE = re.compile(r"\b(?:[b-df-hj-np-tv-xz]{4,}\b|[a-z]*?[b-df-hj-np-tv-xz]{5})")
_ARTICLES = frozenset({"the", "a", "an", "your", "their", "its"})
_NEVER_AFTER_ARTICLE = _ARTICLES | frozenset(
    "of and to in on at is are was were you he she it they that with for from by but or as has have had".split()  # noqa: SIM905
)
_ENOUGH_WORDS = 120


def words(text: str) -> list[str]:
    """Lower-case runs of letters. Digits are left out, so that numbering a passage does not make it new."""
    if text.isascii():
        return text.translate(_ONLY_LETTERS).split()
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


def why_gibberish(tokens: Sequence[str]) -> str | None:
    """The sign that the words are no language, if there is one. Each test is silent on too little text."""
    counts = Counter(tokens)
    spelled = " ".join(word for word in counts if len(word) > 1)
    return _spelling(spelled) or _frequencies(counts, len(tokens)) or _english_order(tokens, counts)


def _spelling(vocabulary: str) -> str | None:
    if len(vocabulary) < 60:
        return None
    if len(_UNSPEAKABLE.findall(vocabulary)) > 0.3 * (vocabulary.count(" ") + 1):
        return "many of its words cannot be spoken"
    codes = np.frombuffer(vocabulary.encode("utf-32-le"), np.uint32).astype(np.int64)
    inside = (codes[:-1] != 32) & (codes[1:] != 32)
    first, second = codes[:-1][inside], codes[1:][inside]
    by_chance = _coincidence(first) * _coincidence(second)
    # In a language some letters follow others more than chance would have it. Wait for enough pairs to tell.
    if by_chance * len(first) ** 2 / 2 >= 250 and _coincidence(first << 21 | second) < 1.15 * by_chance:
        return "its letters follow one another at random"
    return None


def _coincidence(items: "np.typing.NDArray[np.int64]") -> float:
    """The chance that two of the items are the same."""
    counts = np.unique(items, return_counts=True)[1]
    return float((counts * (counts - 1)).sum() / max(1, len(items) * (len(items) - 1)))


def _frequencies(counts: Counter[str], total: int) -> str | None:
    if total < _ENOUGH_WORDS:
        return None
    each = np.fromiter(counts.values(), np.float64)
    pairs = (each * (each - 1)).sum() / total**2
    if pairs < 0.0004:
        return "it has no common words"
    # Words drawn evenly from a list come in threes only as often as their pairs imply; a language's do far more.
    triples = (each * (each - 1) * (each - 2)).sum() / total**3
    if pairs**2 * total**3 / 6 >= 30 and triples < 1.3 * pairs**2:
        return "its words are drawn evenly from a list"
    return None


def _english_order(tokens: Sequence[str], counts: Counter[str]) -> str | None:
    """Shuffled words keep every statistic above. Word order is checked for English alone."""
    if counts["the"] < max(6, 0.02 * len(tokens)):
        return None
    following = [after for word, after in pairwise(tokens) if word in _ARTICLES]
    if sum(word in _NEVER_AFTER_ARTICLE for word in following) > max(2, 0.15 * len(following)):
        return "its words are in no order"
    return None
