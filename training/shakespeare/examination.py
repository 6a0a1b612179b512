"""The held-out figures of anything that restores and writes text. Every candidate gets the same corrupted text."""

from collections.abc import Mapping
from typing import Protocol

import torch
from torch import Tensor

from training.runs import ResultTable
from training.shakespeare import emergence
from training.shakespeare.corruption import corrupt
from training.shakespeare.statistics import Statistics, runs_of
from training.shakespeare.text import Alphabet

RATE = 0.3
LENGTH = 256
_MOST_WINDOWS = 500
_WORDS_FOR_VARIETY = 1000
_TITLES = {
    "all_positions": "all positions",
    "corrupted_positions": "corrupted positions",
    "all_edits": "with all four edits",
    "valid_words": "valid words",
    "distinct_words": "distinct words",
    "unnamed_pairs": "unnamed real pairs",
    "unnamed_triples": "unnamed real triples",
}


class Candidate(Protocol):
    def decisions(self, noisy: Tensor, rate: float, all_edits: bool = False) -> Tensor: ...
    def sample(self, count: int, length: int) -> list[str]: ...


class Examination:
    def __init__(self, held_out: str, alphabet: Alphabet, statistics: Statistics, characters: int) -> None:
        self._statistics, self._samples = statistics, characters // LENGTH
        self._real = {length: set(runs_of(held_out, length)) for length in (2, 3)}
        self._clean = torch.tensor(alphabet.encode(held_out)).unfold(0, LENGTH, LENGTH)[:_MOST_WINDOWS]

    def figures(self, candidate: Candidate) -> dict[str, float]:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            substituted, edited = self._corrupted(False, LENGTH), self._corrupted(True, LENGTH * 3 // 4)
            right = candidate.decisions(substituted[0], RATE)[..., 1] == self._clean
            return {
                "all_positions": right.float().mean().item(),
                "corrupted_positions": right[substituted[0] != self._clean].float().mean().item(),
                "all_edits": emergence.accuracy(candidate.decisions(edited[0], RATE, True), edited[1]),
            } | self._of_writing(candidate.sample(self._samples, LENGTH))

    def of_words(self, texts: list[str]) -> dict[str, float]:
        """Distinct words are counted among the first valid ones, since their share falls as a text grows."""
        words = emergence.long_words(texts)
        valid = [word for word in words if word in self._statistics.vocabulary]
        first = valid[:_WORDS_FOR_VARIETY]
        return {"valid_words": len(valid) / max(1, len(words)), "distinct_words": len(set(first)) / max(1, len(first))}

    def _of_writing(self, texts: list[str]) -> dict[str, float]:
        """A phrase is real if the held-out text has it, and unnamed if the reward names no pair in it."""
        figures, named = self.of_words(texts), self._statistics.phrases
        for name, length in (("unnamed_pairs", 2), ("unnamed_triples", 3)):
            unnamed = {run for run in self._real[length] if not any(pair in named for pair in runs_of(run, 2))}
            figures[name] = emergence.share_in(emergence.phrases_of(texts, length), unnamed)
        return figures

    def _corrupted(self, all_edits: bool, length: int) -> tuple[Tensor, Tensor]:
        count = len(self._clean)
        rates, edits = torch.full((count,), RATE), torch.full((count,), all_edits)
        return corrupt(self._clean, rates, edits, self._statistics.nothing, length)


def sheet(figures: Mapping[str, Mapping[str, float]]) -> ResultTable:
    rows = ((name, *(f"{own[key]:.1%}" if key in own else "-" for key in _TITLES)) for name, own in figures.items())
    return ResultTable(("", *_TITLES.values()), tuple(rows))
