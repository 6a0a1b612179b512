"""What a model had written before each of its decisions, though some decisions write nothing."""

import torch
from torch import Tensor


def compacted(written: Tensor, nothing: int) -> tuple[Tensor, Tensor]:
    """The characters of `written` without its blanks, and how many of them came before each of its places."""
    flat = written.flatten(1)
    present = flat != nothing
    stream = flat.gather(1, (~present).argsort(dim=1, stable=True))[:, : max(1, int(present.sum(1).max()))]
    return stream, (present.cumsum(1) - present.long()).view_as(written)


def last_characters(stream: Tensor, before: Tensor, count: int, nothing: int) -> Tensor:
    """For each position, the last `count` of the `before` characters written, oldest first."""
    runs = torch.nn.functional.pad(stream, (count, 0), value=nothing).unfold(1, count, 1)
    return runs.gather(1, before[..., None].expand(-1, -1, count))
