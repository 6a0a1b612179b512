"""A trained character model: its files, and restoring or writing text with it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch
from safetensors.torch import save_file
from torch import Tensor

from narrative_assets.errors import NarrativeError
from training.shakespeare.curriculum import PHASES
from training.shakespeare.network import Network, condition
from training.shakespeare.settings import Shape
from training.shakespeare.text import Alphabet
from training.state import load_weights

_WEIGHTS_FILE, _DESCRIPTION_FILE = "model.safetensors", "model.json"


class _Description(msgspec.Struct):
    alphabet: str
    shape: Shape
    temperature: float


@dataclass(frozen=True)
class CharacterModel:
    """`temperature` is the one that it was trained at: dividing its logits by that gives its policy."""

    network: Network
    alphabet: Alphabet
    temperature: float

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "CharacterModel":
        try:
            described = msgspec.json.decode((folder / _DESCRIPTION_FILE).read_bytes(), type=_Description)
        except (OSError, msgspec.MsgspecError) as error:
            raise NarrativeError(
                f"Cannot read {folder / _DESCRIPTION_FILE} ({error}). Restore it from a copy."
            ) from None
        network = Network(described.shape, len(described.alphabet))
        load_weights(network, folder / _WEIGHTS_FILE)
        return cls(network.to(device), Alphabet(described.alphabet), described.temperature)

    def save(self, folder: Path) -> None:
        described = _Description(self.alphabet.characters, self.network.shape, self.temperature)
        (folder / _DESCRIPTION_FILE).write_bytes(msgspec.json.encode(described))
        save_file(self.network.state_dict(), folder / _WEIGHTS_FILE)

    def decisions(self, noisy: Tensor, rate: float, all_edits: bool = False, temperature: float = 0.0) -> Tensor:
        """It knows the rates of the phases, and takes the nearest."""
        phase = min(range(len(PHASES)), key=lambda place: abs(PHASES[place].corruption - rate))
        given = noisy.to(self.network.read.weight.device)
        ones = given.new_ones(len(given))
        conditions = condition(ones * phase, ones * (all_edits and phase < len(PHASES) - 1))
        return self.network.write(given, conditions, ones * temperature * self.temperature).to(noisy.device)

    def restore(self, text: str, rate: float, all_edits: bool) -> str:
        """A character that it has never seen is left as it is."""
        if not text:
            return text
        decided = self.decisions(torch.tensor([self.alphabet.encode(text)]), rate, all_edits)[0].tolist()
        known = self.alphabet.characters
        return "".join(
            self.alphabet.decode(codes) if old in known else old for old, codes in zip(text, decided, strict=True)
        )

    def sample(self, count: int, length: int, temperature: float = 1.0) -> list[str]:
        noise = torch.randint(self.alphabet.nothing, (count, length))
        written = self.decisions(noise, 1.0, temperature=temperature)
        return [self.alphabet.decode(row) for row in written.flatten(1).tolist()]
