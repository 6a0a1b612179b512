"""Counts of the characters that follow each context, and the probabilities that they give."""

import torch
from torch import Tensor


class Counts:
    """How often each code followed each key, stored as sparse rows. `keys` has the distinct ones in order."""

    def __init__(self, keys: Tensor, codes: Tensor, size: int) -> None:
        self.keys, rows = torch.unique(keys, return_inverse=True)
        cells, counts = (rows * size + codes).unique(return_counts=True)
        self._codes, self._counts, self._size = cells % size, counts.float(), size
        self._starts = torch.searchsorted(cells, torch.arange(len(self.keys) + 1, device=keys.device) * size)

    def after(self, keys: Tensor) -> Tensor:
        """Return each code's count after each key, as [*keys.shape, code]."""
        found, known = look_up(self.keys, keys.flatten())
        starts = self._starts[found]
        lengths = (self._starts[found + 1] - starts) * known
        rows = torch.repeat_interleave(lengths)
        cells = torch.arange(len(rows), device=keys.device) + (starts - lengths.cumsum(0) + lengths)[rows]
        counts: Tensor = self._counts.new_zeros(len(found), self._size)
        counts[rows, self._codes[cells]] = self._counts[cells]
        return counts.view(*keys.shape, self._size)

    def discounted(self, keys: Tensor, lower: Tensor, discount: float) -> Tensor:
        """Return probabilities by absolute discounting: what is taken from each count goes to the `lower` model."""
        counts = self.after(keys)
        kept, total = (counts - discount).clamp(min=0), counts.sum(-1, keepdim=True).clamp(min=1)
        probs: Tensor = (kept + (total - kept.sum(-1, keepdim=True)) * lower) / total
        return probs


def look_up(ordered: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return where each key stands among the ordered ones, and whether it stands there at all."""
    found = torch.searchsorted(ordered, keys.contiguous()).clamp(max=len(ordered) - 1)
    return found, ordered[found] == keys
