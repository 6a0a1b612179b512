"""Metrics of restored and sampled text, and their evaluation on held-out text that is the same for every candidate."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from training.runs import ResultTable
from training.shakespeare.corruption import corrupt
from training.shakespeare.rewards import Statistics, word_ngrams, words_of
from training.shakespeare.settings import ShakespeareSettings
from training.shakespeare.text import WORD, Alphabet

RATE = 0.3
LENGTH = 256
_WORDS_FOR_VARIETY = 1000
_TITLES = {
    "all_positions": "all positions",
    "corrupted_positions": "corrupted positions",
    "all_edits": "with all four edits",
    "valid_words": "valid words",
    "distinct_words": "distinct words",
    "real_pairs": "real pairs",
    "real_triples": "real triples",
    "copied_runs": "six words copied",
}
_SHORTEST_WORD = 3
_RUNS = {"real_pairs": 2, "real_triples": 3, "copied_runs": 6}


class Candidate(Protocol):
    """A model or baseline that can be evaluated."""

    def decisions(self, noisy: Tensor, rate: float, all_edits: bool = False) -> Tensor:
        """Return the two codes that restore each position, as [window, position, 2]."""

    def sample(self, count: int, length: int) -> list[str]:
        """Write that many texts of that length."""


class Evaluator:
    """Measures candidates on the held-out text."""

    def __init__(
        self, training: str, held_out: str, alphabet: Alphabet, statistics: Statistics, settings: ShakespeareSettings
    ) -> None:
        self._training = training
        self._statistics, self._samples = statistics, settings.sample_characters // LENGTH
        self._real = {length: set(word_ngrams(held_out, length)) for length in (2, 3)}
        self._clean = torch.tensor(alphabet.encode(held_out[: settings.restored_characters])).unfold(0, LENGTH, LENGTH)

    def metrics(self, candidate: Candidate) -> dict[str, float]:
        """Return the candidate's accuracy in restoring, and the metrics of its samples, under a fixed seed."""
        with torch.random.fork_rng():
            torch.manual_seed(0)
            substituted, edited = self._corrupted(False, LENGTH), self._corrupted(True, LENGTH * 3 // 4)
            right = candidate.decisions(substituted[0], RATE)[..., 1] == self._clean
            return {
                "all_positions": right.float().mean().item(),
                "corrupted_positions": right[substituted[0] != self._clean].float().mean().item(),
                "all_edits": accuracy(candidate.decisions(edited[0], RATE, True), edited[1]),
            } | self.writing(candidate.sample)

    def writing(self, sample: Callable[[int, int], list[str]]) -> dict[str, float]:
        """Return the metrics of the texts that a sampler writes, under a fixed seed."""
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return self._sample_metrics(sample(self._samples, LENGTH))

    def word_metrics(self, texts: list[str]) -> dict[str, float]:
        """Return the shares of valid words, of distinct ones, and of runs of words that stand in the training text.

        The second falls with length, so it counts 1,000. A run passes over punctuation and line ends.
        """
        words = long_words(texts)
        valid = [word for word in words if word in self._statistics.vocabulary]
        first = valid[:_WORDS_FOR_VARIETY]
        metrics = {
            "valid_words": len(valid) / max(1, len(words)),
            "distinct_words": len(set(first)) / max(1, len(first)),
        }
        for name, length in _RUNS.items():
            runs = [run for text in texts for run in _runs(whole_words(text), length)]
            metrics[name] = share_in(runs, self._known_runs[length])
        return metrics

    @cached_property
    def _known_runs(self) -> dict[int, set[str]]:
        return {length: set(_runs(self._training, length)) for length in _RUNS.values()}

    def _sample_metrics(self, texts: list[str]) -> dict[str, float]:
        """A phrase is real if the held-out text has it, and unnamed if the reward names no pair in it."""
        metrics, named = self.word_metrics(texts), self._statistics.phrases
        for name, length in (("unnamed_pairs", 2), ("unnamed_triples", 3)):
            unnamed = {run for run in self._real[length] if not any(pair in named for pair in word_ngrams(run, 2))}
            metrics[name] = share_in(phrases_of(texts, length), unnamed)
        return metrics

    def _corrupted(self, all_edits: bool, length: int) -> tuple[Tensor, Tensor]:
        count = len(self._clean)
        rates, edits = torch.full((count,), RATE), torch.full((count,), all_edits)
        return corrupt(self._clean, rates, edits, self._statistics.nothing, length)


def _runs(text: str, length: int) -> list[str]:
    words = words_of(text)
    return [" ".join(words[start : start + length]) for start in range(len(words) - length + 1)]


def results_table(metrics: Mapping[str, Mapping[str, float]]) -> ResultTable:
    """Format each candidate's metrics as a row of a table."""
    rows = ((name, *(f"{own[key]:.1%}" if key in own else "-" for key in _TITLES)) for name, own in metrics.items())
    return ResultTable(("", *_TITLES.values()), tuple(rows))


def whole_words(text: str) -> str:
    """Drop the last word of a text, if its end may have cut that short."""
    last = [*WORD.finditer(text)][-1:]
    return text[: last[0].start()] if last and last[0].end() == len(text) else text


def long_words(texts: Iterable[str]) -> list[str]:
    """Return the texts' whole words of three letters or more."""
    return [word for text in texts for word in words_of(whole_words(text)) if len(word) >= _SHORTEST_WORD]


def share_in(items: Sequence[str], known: Collection[str]) -> float:
    """Return the share of the items that are in `known`."""
    return sum(item in known for item in items) / max(1, len(items))


def valid_words(texts: Iterable[str], vocabulary: Collection[str]) -> float:
    """Return the share of the texts' long words that are in the vocabulary."""
    return share_in(long_words(texts), vocabulary)


def phrases_of(texts: Iterable[str], length: int = 2) -> list[str]:
    """Return the texts' n-grams of whole words."""
    return [run for text in texts for run in word_ngrams(whole_words(text), length)]


def accuracy(written: Tensor, wanted: Tensor) -> float:
    """Return the share of positions at which both decisions are right."""
    return (written == wanted).all(-1).float().mean().item()


def gain_over_copying(reached: float, copying: float) -> float:
    """Rescale a score so that copying the input gets 0, and perfection 1."""
    return (reached - copying) / (1 - copying) if copying < 1 else 0.0
