"""Batches of corrupted windows from the training text."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from training.shakespeare.corruption import corrupt
from training.shakespeare.curriculum import PHASES
from training.shakespeare.network import condition
from training.shakespeare.settings import ShakespeareSettings
from training.shakespeare.statistics import Statistics


class Windows(NamedTuple):
    noisy: Tensor
    wanted: Tensor
    phases: Tensor
    conditions: Tensor

    @property
    def rates(self) -> Tensor:
        return _rates(self.phases)

    def rows(self, chosen: Tensor | slice) -> "Windows":
        return Windows(*(each[chosen] for each in self))


def draw_windows(
    statistics: Statistics,
    settings: ShakespeareSettings,
    shares: Sequence[float],
    count: int,
    like: Windows | None = None,
) -> Windows:
    """With `like`, other text under the same conditions, so that those who are given the two can be compared."""
    codes, length = statistics.codes, settings.model.window
    if like is None:
        phases = torch.multinomial(torch.tensor(shares, device=codes.device), count, replacement=True)
        all_edits = (torch.rand(count, device=codes.device) < settings.curriculum.all_edits) & (
            phases < len(PHASES) - 1
        )
    else:
        phases, all_edits = like.phases, like.conditions != condition(like.phases, torch.zeros_like(like.phases))
    # Twice the length, since deletions may take half of it.
    clean = codes.unfold(0, 2 * length, 1)[torch.randint_like(phases, len(codes) - 2 * length + 1)]
    noisy, wanted = corrupt(clean, _rates(phases), all_edits, statistics.nothing, length)
    return Windows(noisy, wanted, phases, condition(phases, all_edits))


def _rates(phases: Tensor) -> Tensor:
    return torch.tensor([phase.corruption for phase in PHASES], device=phases.device)[phases]
