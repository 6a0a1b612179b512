"""Measures of written text: its words, its phrases, and how much of a corrupted text it restores."""

from collections.abc import Collection, Iterable, Sequence

from torch import Tensor

from training.shakespeare.statistics import WORD, runs_of, words_of

_SHORTEST_WORD = 3


def whole_words(text: str) -> str:
    """Without the word that its end may have cut short."""
    last = [*WORD.finditer(text)][-1:]
    return text[: last[0].start()] if last and last[0].end() == len(text) else text


def long_words(texts: Iterable[str]) -> list[str]:
    return [word for text in texts for word in words_of(whole_words(text)) if len(word) >= _SHORTEST_WORD]


def share_in(items: Sequence[str], known: Collection[str]) -> float:
    return sum(item in known for item in items) / max(1, len(items))


def valid_words(texts: Iterable[str], vocabulary: Collection[str]) -> float:
    return share_in(long_words(texts), vocabulary)


def phrases_of(texts: Iterable[str], length: int = 2) -> list[str]:
    return [run for text in texts for run in runs_of(whole_words(text), length)]


def accuracy(written: Tensor, wanted: Tensor) -> float:
    """The share of positions at which both decisions are right."""
    return (written == wanted).all(-1).float().mean().item()


def copy_of(noisy: Tensor, nothing: int) -> Tensor:
    """The decisions that change nothing."""
    copied = noisy[..., None].repeat(1, 1, 2)
    copied[..., 0] = nothing
    return copied


def gain(reached: float, copying: float) -> float:
    """0 for what copying the input gives, and 1 for perfection."""
    return (reached - copying) / (1 - copying) if copying < 1 else 0.0
