"""A run's text, and batches of corrupted windows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from narrative_assets.errors import NarrativeError
from training.shakespeare.corruption import corrupt
from training.shakespeare.curriculum import FIRST_WRITING, PHASES
from training.shakespeare.decisions import condition
from training.shakespeare.evaluation import Evaluator
from training.shakespeare.rewards import Statistics
from training.shakespeare.settings import ShakespeareSettings
from training.shakespeare.text import TEXT_FILE, Alphabet, split


@dataclass(frozen=True)
class Dataset:
    """A run's text: the training part's alphabet and statistics, and the held-out part with its evaluator."""

    alphabet: Alphabet
    statistics: Statistics
    evaluator: Evaluator
    held_out: str

    @classmethod
    def of(cls, run_folder: Path, settings: ShakespeareSettings, device: torch.device) -> "Dataset":
        """Read and split the text in a run's folder."""
        try:
            training, held_out = split((run_folder / TEXT_FILE).read_bytes().decode())
        except (OSError, UnicodeDecodeError) as error:
            raise NarrativeError(
                f"Cannot read the run's text ({error}). A checkpoint needs its run's folder for this."
            ) from None
        alphabet = Alphabet.of(training)
        statistics = Statistics(training, alphabet, device)
        evaluator = Evaluator(training, held_out, alphabet, statistics, settings)
        return cls(alphabet, statistics, evaluator, held_out)


class Windows(NamedTuple):
    """A batch of corrupted windows, with their targets, phases and conditions."""

    noisy: Tensor
    wanted: Tensor
    phases: Tensor
    conditions: Tensor

    @property
    def rates(self) -> Tensor:
        """Each window's rate of corruption."""
        return _rates(self.phases)

    def rows(self, chosen: Tensor | slice) -> "Windows":
        """Select some of the windows."""
        return Windows(*(each[chosen] for each in self))


def draw_windows(
    statistics: Statistics,
    settings: ShakespeareSettings,
    shares: Sequence[float],
    count: int,
    like: Windows | None = None,
) -> Windows:
    """Draw and corrupt windows. With `like` they have its conditions, so that two agents can be compared."""
    codes, length = statistics.codes, settings.model.window
    if like is None:
        phases = torch.multinomial(torch.tensor(shares, device=codes.device), count, replacement=True)
        all_edits = torch.rand(count, device=codes.device) < settings.curriculum.all_edits
        all_edits &= phases < FIRST_WRITING
    else:
        phases, all_edits = like.phases, like.conditions != condition(like.phases, torch.zeros_like(like.phases))
    # Twice the length, since deletions may take half of it.
    clean = codes.unfold(0, 2 * length, 1)[torch.randint_like(phases, len(codes) - 2 * length + 1)]
    noisy, wanted = corrupt(clean, _rates(phases), all_edits, statistics.nothing, length)
    return Windows(noisy, wanted, phases, condition(phases, all_edits))


def _rates(phases: Tensor) -> Tensor:
    return torch.tensor([phase.corruption for phase in PHASES], device=phases.device)[phases]
