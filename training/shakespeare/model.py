"""A trained character model: its files, and restoring or writing text with it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import msgspec
import torch
from safetensors.torch import save_file
from torch import Tensor

from training.checkpoints import read_json
from training.shakespeare.curriculum import FIRST_WRITING, PHASES
from training.shakespeare.decisions import condition
from training.shakespeare.network import Network
from training.shakespeare.rewards import Statistics
from training.shakespeare.settings import Shape
from training.shakespeare.text import Alphabet
from training.shakespeare.transformer import Transformer
from training.state import load_weights

_WEIGHTS_FILE, _DESCRIPTION_FILE = "model.safetensors", "model.json"
Policy: TypeAlias = Network | Transformer


def new_policy(shape: Shape, alphabet: Alphabet, statistics: Statistics) -> Policy:
    """Make an untrained network for a text."""
    network = _empty(shape, alphabet).to(statistics.codes.device)
    if isinstance(network, Network):
        network.choose_ngrams(statistics.counted, statistics.contexts)
    return network


def _empty(shape: Shape, alphabet: Alphabet) -> Policy:
    return Network(shape, alphabet) if shape.kind == "ngrams" else Transformer(shape, alphabet.nothing)


class _Description(msgspec.Struct):
    alphabet: str
    shape: Shape
    temperature: float


@dataclass(frozen=True)
class CharacterModel:
    """A trained network and its alphabet. Its logits over `temperature`, that of training, are its policy."""

    network: Policy
    alphabet: Alphabet
    temperature: float

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "CharacterModel":
        """Read a model from a checkpoint's folder."""
        described = read_json(folder / _DESCRIPTION_FILE, _Description, "Restore it from a copy.")
        network = _empty(described.shape, Alphabet(described.alphabet))
        load_weights(network, folder / _WEIGHTS_FILE)
        return cls(network.to(device), Alphabet(described.alphabet), described.temperature)

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.network.decide.weight.device

    def save(self, folder: Path) -> None:
        """Write the weights and their description into a folder."""
        described = _Description(self.alphabet.characters, self.network.shape, self.temperature)
        (folder / _DESCRIPTION_FILE).write_bytes(msgspec.json.encode(described))
        save_file(self.network.state_dict(), folder / _WEIGHTS_FILE)

    def decisions(self, noisy: Tensor, rate: float, all_edits: bool = False, temperature: float = 0.0) -> Tensor:
        """Return the two codes that restore each position, under the phase whose rate is nearest."""
        # Only the phases that restore have edits that change the length.
        phases = range(FIRST_WRITING if all_edits else len(PHASES))
        phase = min(phases, key=lambda place: abs(PHASES[place].corruption - rate))
        given = noisy.to(self.device)
        ones = given.new_ones(len(given))
        conditions = condition(ones * phase, ones * all_edits)
        return self.network.write(given, conditions, ones * temperature * self.temperature).to(noisy.device)

    def restore(self, text: str, rate: float, all_edits: bool) -> str:
        """Restore a corrupted text. A character that the model has never seen is left as it is."""
        if not text:
            return text
        decided = self.decisions(torch.tensor([self.alphabet.encode(text)]), rate, all_edits)[0].tolist()
        known, pairs = self.alphabet.characters, zip(text, decided, strict=True)
        return "".join(self.alphabet.decode(codes) if old in known else old for old, codes in pairs)

    def sample(self, count: int, length: int, temperature: float = 1.0) -> list[str]:
        """Write texts from pure noise."""
        noise = torch.randint(self.alphabet.nothing, (count, length))
        written = self.decisions(noise, 1.0, temperature=temperature)
        return [self.alphabet.decode(row) for row in written.flatten(1).tolist()]
