"""Corrupts windows of text, and says for each position of the result what would restore it."""

import torch
from torch import Tensor

KINDS = SUBSTITUTE, SWAP, INSERT, DELETE = range(4)
_UNTOUCHED = -1


def choose_edits(clean: Tensor, rates: Tensor, all_edits: Tensor) -> Tensor:
    """Choose the kind of edit at each character, of which each has one with its window's rate.

    An edit that would run into the next one, or change nothing, becomes a substitution, so that the rate holds.
    """
    kinds = torch.randint_like(clean, len(KINDS)) * all_edits[:, None]
    kinds = kinds.masked_fill(torch.rand(clean.shape, device=clean.device) >= rates[:, None], _UNTOUCHED)
    following = torch.nn.functional.pad(kinds[:, 1:], (0, 1), value=DELETE)
    cannot_swap = (kinds == SWAP) & ((following != _UNTOUCHED) | (clean == clean.roll(-1, 1)))
    cannot_delete = (kinds == DELETE) & (following >= INSERT)
    return kinds.masked_fill(cannot_swap | cannot_delete, SUBSTITUTE)


def apply_edits(clean: Tensor, kinds: Tensor, nothing: int) -> tuple[Tensor, Tensor]:
    """Return the corrupted windows, padded with `nothing`, and two wanted codes for each of their positions.

    The first is the character that was deleted before it, and the second is what it should be. Either may be `nothing`.
    """
    other = (clean + torch.randint_like(clean, 1, nothing)) % nothing
    shown = torch.where(kinds == SUBSTITUTE, other, clean)
    shown = torch.where(kinds == SWAP, clean.roll(-1, 1), shown)
    shown = torch.where(kinds.roll(1, 1) == SWAP, clean.roll(1, 1), shown).masked_fill(kinds == DELETE, nothing)
    inserted = torch.randint_like(clean, nothing).masked_fill(kinds != INSERT, nothing)
    deleted = clean.roll(1, 1).masked_fill(kinds.roll(1, 1) != DELETE, nothing)
    blank = torch.full_like(clean, nothing)

    noisy = torch.stack([inserted, shown], -1).flatten(1)
    order = (noisy == nothing).argsort(dim=1, stable=True)
    noisy = noisy.gather(1, order)
    wanted = [torch.stack([blank, each], -1).flatten(1).gather(1, order) for each in (deleted, clean)]
    return noisy, torch.stack(wanted, -1).masked_fill((noisy == nothing)[..., None], nothing)


def corrupt(clean: Tensor, rates: Tensor, all_edits: Tensor, nothing: int, length: int) -> tuple[Tensor, Tensor]:
    """Apply random edits, and return the first `length` positions of the windows and of their targets."""
    noisy, wanted = apply_edits(clean, choose_edits(clean, rates, all_edits), nothing)
    return noisy[:, :length], wanted[:, :length]
