"""A run's text, and all that is derived from it."""

from dataclasses import dataclass
from pathlib import Path

import torch

from narrative_assets.errors import NarrativeError
from training.shakespeare.examination import Examination
from training.shakespeare.settings import ShakespeareSettings
from training.shakespeare.statistics import Statistics
from training.shakespeare.text import TEXT_FILE, Alphabet, split


@dataclass(frozen=True)
class Material:
    """Only the examination knows the held-out part."""

    alphabet: Alphabet
    statistics: Statistics
    examination: Examination
    held_out: str

    @classmethod
    def of(cls, run_folder: Path, settings: ShakespeareSettings, device: torch.device) -> "Material":
        try:
            training, held_out = split((run_folder / TEXT_FILE).read_bytes().decode())
        except (OSError, UnicodeDecodeError) as error:
            raise NarrativeError(
                f"Cannot read the run's text ({error}). A checkpoint needs its run's folder for this."
            ) from None
        alphabet = Alphabet.of(training)
        statistics = Statistics(training, alphabet, device)
        return cls(
            alphabet, statistics, Examination(held_out, alphabet, statistics, settings.sample_characters), held_out
        )
