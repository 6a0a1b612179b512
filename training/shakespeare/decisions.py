"""What every policy is told and decides.

At each position of a corrupted text it decides two things: which character was deleted before this one, and what this
one should be. Either may be nothing.
"""

import torch
from torch import Tensor

from training.shakespeare.curriculum import FIRST_WRITING

CONDITIONS = 12
IMPOSSIBLE = -1e4


def condition(phase: Tensor, all_edits: Tensor) -> Tensor:
    """Encode what the model is told of a window: its phase, and whether its length may have changed."""
    return 2 * phase + all_edits


def is_writing(conditions: Tensor) -> Tensor:
    """Tell the windows of the writing phases from those that restore."""
    return conditions // 2 >= FIRST_WRITING


def possible(logits: Tensor, conditions: Tensor) -> Tensor:
    """Rule out missing and extra characters in the windows whose characters were only substituted."""
    is_nothing = torch.arange(logits.shape[-1], device=logits.device) == logits.shape[-1] - 1
    ruled_out = torch.stack([~is_nothing, is_nothing]) & (conditions % 2 == 0)[:, None, None, None]
    return logits.masked_fill(ruled_out, IMPOSSIBLE)


def draw(probs: Tensor) -> Tensor:
    """Draw one code from each distribution."""
    totals = probs.cumsum(-1)
    marks = (1 - torch.rand_like(totals[..., :1])) * totals[..., -1:]
    return torch.searchsorted(totals, marks)[..., 0].clamp(max=probs.shape[-1] - 1)


def draw_group(probs: Tensor, count: int) -> Tensor:
    """Draw `count` codes from each distribution, and return the share of the draws that each code got.

    The sampling is stratified, which steadies a group's mean, and a large group costs no more than a small one.
    """
    totals = probs.cumsum(-1)
    reached = (totals / totals[..., -1:] * count + torch.rand_like(totals[..., :1])).floor_().clamp_(max=count)
    return reached.diff(dim=-1, prepend=torch.zeros_like(reached[..., :1])) / count


def copy_of(noisy: Tensor, nothing: int) -> Tensor:
    """Return the decisions that change nothing."""
    return torch.stack([torch.full_like(noisy, nothing), noisy], -1)


def compacted(written: Tensor, nothing: int) -> tuple[Tensor, Tensor]:
    """Return the characters of `written` without its blanks, and how many came before each of its places."""
    flat = written.flatten(1)
    present = flat != nothing
    stream = flat.gather(1, (~present).argsort(dim=1, stable=True))[:, : max(1, int(present.sum(1).max()))]
    return stream, (present.cumsum(1) - present.long()).view_as(written)


def last_characters(stream: Tensor, before: Tensor, count: int, nothing: int) -> Tensor:
    """Return, for each position, the last `count` of the `before` characters written, oldest first."""
    runs = torch.nn.functional.pad(stream, (count, 0), value=nothing).unfold(1, count, 1)
    return runs.gather(1, before[..., None].expand(-1, -1, count))
