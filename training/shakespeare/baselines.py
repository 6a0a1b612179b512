"""The controls that need no training: copying the input, and a trigram model of the training text."""

import torch
from torch import Tensor

from training.shakespeare.emergence import copy_of
from training.shakespeare.network import draw
from training.shakespeare.statistics import trigram_odds
from training.shakespeare.text import Alphabet

_CELLS_AT_ONCE = 2**25


class Copying:
    def __init__(self, alphabet: Alphabet) -> None:
        self._alphabet = alphabet

    def decisions(self, noisy: Tensor, rate: float, all_edits: bool = False) -> Tensor:
        return copy_of(noisy, self._alphabet.nothing)

    def sample(self, count: int, length: int) -> list[str]:
        return [self._alphabet.decode(row) for row in torch.randint(self._alphabet.nothing, (count, length)).tolist()]


class Trigrams:
    """It restores as a hidden Markov model that knows the rate, and takes every edit for a substitution."""

    def __init__(self, codes: Tensor, alphabet: Alphabet) -> None:
        self._alphabet, self._codes = alphabet, codes.cpu()
        self._odds = trigram_odds(self._codes, alphabet.nothing)[1]

    def decisions(self, noisy: Tensor, rate: float, all_edits: bool = False) -> Tensor:
        size = self._alphabet.nothing
        parts = torch.split(noisy, max(1, _CELLS_AT_ONCE // (noisy.shape[1] * size**2)))
        return copy_of(torch.cat([self._likeliest(part, rate) for part in parts]), size)

    def sample(self, count: int, length: int) -> list[str]:
        starts = torch.randint(len(self._codes) - 1, (count,))
        columns = [self._codes[starts], self._codes[starts + 1]]
        for _ in range(length):
            columns.append(draw(self._odds[columns[-2], columns[-1]], 1)[:, 0])
        return [self._alphabet.decode(row) for row in torch.stack(columns[2:], 1).tolist()]

    def _likeliest(self, noisy: Tensor, rate: float) -> Tensor:
        """Forward-backward over pairs of characters, as [later, window, earlier]."""
        size = self._alphabet.nothing
        shown = torch.nn.functional.one_hot(noisy.T, size + 1)[..., :size].bool().transpose(1, 2)
        evidence = torch.where(shown, 1 - rate, rate / (size - 1))[..., None]
        by_middle = self._odds.transpose(0, 1).contiguous()
        pairs = torch.bincount(self._codes[1:] * size + self._codes[:-1], minlength=size**2).view(size, 1, size)
        forward = [pairs.float().expand(-1, len(noisy), -1)]
        for seen in evidence:
            reached = (forward[-1] @ by_middle).transpose(0, 2).contiguous() * seen
            forward.append(reached / reached.sum((0, 2), keepdim=True))
        backward, likeliest = torch.ones_like(forward[-1]), []
        for reached, seen in zip(forward[:0:-1], evidence.flip(0), strict=True):
            likeliest.append((reached * backward).sum(2).argmax(0))
            backward = (backward * seen).transpose(0, 2).contiguous() @ by_middle.transpose(1, 2)
            backward /= backward.sum((0, 2), keepdim=True)
        return torch.stack(likeliest[::-1], 1)
