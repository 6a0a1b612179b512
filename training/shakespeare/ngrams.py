"""The plain controls: character n-gram models of the training text, which restore by beam search and write."""

import torch
from torch import Tensor

from training.shakespeare.counts import Counts, look_up
from training.shakespeare.decisions import copy_of, draw
from training.shakespeare.text import Alphabet

_DISCOUNT = 0.8
_BEAM, _EDGES = 64, 192
_WINDOWS_AT_ONCE = 32


class Ngrams:
    """An n-gram model as an automaton, whose state is the longest context that the text has. State 0 is the empty one.

    It restores with Kneser-Ney's probabilities, knowing the rate and only substitutions. It writes from the bare
    counts, which spell better.
    """

    def __init__(self, codes: Tensor, alphabet: Alphabet, order: int) -> None:
        self._alphabet, size = alphabet, alphabet.nothing
        codes = codes.cpu()
        # Read as a circle, the text has a character after each of its contexts.
        keys = [torch.zeros_like(codes)]
        for back in range(order):
            keys.append(keys[-1] + codes.roll(back) * size**back)
        probs, counted = [torch.full((1, size), 1 / size)], []
        self._keys: list[Tensor] = []
        for length in range(order):
            # Below the highest order, an n-gram counts once for each character that it follows.
            grams = keys[order] if length == order - 1 else torch.unique(keys[length + 2]) % size ** (length + 1)
            counts = Counts(grams // size, grams % size, size)
            shorter = look_up(self._keys[-1], counts.keys % size ** (length - 1))[0] if length else counts.keys
            probs.append(counts.discounted(counts.keys, probs[-1][shorter], _DISCOUNT))
            counted.append(counts.after(counts.keys))
            self._keys.append(counts.keys)
        self._probs, self._counts = torch.cat(probs[1:]), torch.cat(counted)
        self._next = self._transitions()

    def decisions(self, noisy: Tensor, rate: float, all_edits: bool = False) -> Tensor:
        """Return the likeliest character at each position."""
        parts = [self._likeliest(part, rate) for part in torch.split(noisy, _WINDOWS_AT_ONCE)]
        return copy_of(torch.cat(parts), self._alphabet.nothing)

    def sample(self, count: int, length: int, temperature: float = 1.0) -> list[str]:
        """Draw texts, each from a context that is as likely as it is in the training text."""
        longest = len(self._counts) - len(self._keys[-1])
        states, columns = longest + torch.multinomial(self._counts[longest:].sum(1), count, replacement=True), []
        for _ in range(length):
            columns.append(draw((self._counts[states].log() / temperature).softmax(-1)))
            states = self._next[states, columns[-1]].long()
        return [self._alphabet.decode(row) for row in torch.stack(columns, 1).tolist()]

    def _transitions(self) -> Tensor:
        size, first = self._alphabet.nothing, 0
        extended = torch.cat(self._keys)[:, None] * size + torch.arange(size)
        lengths = torch.repeat_interleave(torch.tensor([len(keys) for keys in self._keys]))[:, None] + 1
        states = torch.zeros_like(extended)
        for length, keys in enumerate(self._keys):
            found, known = look_up(keys, extended % size**length)
            states = torch.where(known & (lengths >= length), first + found, states)
            first += len(keys)
        return states.int()

    def _likeliest(self, noisy: Tensor, rate: float) -> Tensor:
        """Forward-backward over the lattice of a beam search, which restores more positions than its best path does."""
        size, count = self._alphabet.nothing, len(noisy)
        states, forward, lattice = noisy.new_zeros(count, 1), torch.ones(count, 1), []
        for shown in noisy.unbind(1):
            evidence = torch.where(torch.arange(size) == shown[:, None], 1 - rate, rate / (size - 1))
            steps = self._probs[states] * evidence[:, None]
            paths = (steps * forward[..., None]).flatten(1)
            weights, edges = paths.topk(min(_EDGES, paths.shape[1]), sorted=False)
            reached, order = self._next[states.gather(1, edges // size), edges % size].long().sort()
            weights, edges = weights.gather(1, order), edges.gather(1, order)
            # Paths that reach the same state become one node.
            nodes = (reached.diff(prepend=reached[:, :1]) != 0).cumsum(1)
            merged = torch.zeros_like(weights).scatter_add_(1, nodes, weights)
            forward, kept = merged.topk(min(_BEAM, merged.shape[1]))
            states = torch.zeros_like(reached).scatter_(1, nodes, reached).gather(1, kept)
            forward = forward / forward.sum(1, keepdim=True)
            lattice.append((edges, weights, steps.flatten(1).gather(1, edges), nodes, kept))
        backward, likeliest = torch.ones(count, _BEAM), []
        for edges, weights, steps, nodes, kept in reversed(lattice):
            later = torch.zeros_like(weights).scatter_(1, kept, backward).gather(1, nodes)
            likeliest.append(torch.zeros(count, size).scatter_add_(1, edges % size, weights * later).argmax(1))
            backward = torch.zeros(count, _BEAM).scatter_add_(1, edges // size, steps * later)
            backward /= backward.sum(1, keepdim=True)
        return torch.stack(likeliest[::-1], 1)
