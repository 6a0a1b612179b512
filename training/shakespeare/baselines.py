"""What a checkpoint is compared with: copying, a trigram model, and controls that are trained."""

from collections.abc import Iterator

import torch
from msgspec.structs import replace
from torch import Tensor

from training.optimization import Muon
from training.shakespeare.curriculum import PHASES
from training.shakespeare.dataset import Dataset, draw_windows
from training.shakespeare.evaluation import copy_of
from training.shakespeare.model import CharacterModel
from training.shakespeare.network import Network, draw
from training.shakespeare.rewards import trigram_probs
from training.shakespeare.settings import ShakespeareSettings
from training.shakespeare.swarm import Swarm, learning_rate
from training.shakespeare.text import Alphabet
from training.state import set_up

_CELLS_AT_ONCE = 2**25
MetricsByModel = dict[str, dict[str, float]]


class Copying:
    """A baseline that restores by changing nothing, and writes uniform noise."""

    def __init__(self, alphabet: Alphabet) -> None:
        self._alphabet = alphabet

    def decisions(self, noisy: Tensor, rate: float, all_edits: bool = False) -> Tensor:
        """Copy the input."""
        return copy_of(noisy, self._alphabet.nothing)

    def sample(self, count: int, length: int) -> list[str]:
        """Draw texts of uniformly random characters."""
        return [self._alphabet.decode(row) for row in torch.randint(self._alphabet.nothing, (count, length)).tolist()]


class Trigrams:
    """A trigram baseline. It restores as a hidden Markov model that knows the rate and only substitutions."""

    def __init__(self, codes: Tensor, alphabet: Alphabet) -> None:
        self._alphabet, self._codes = alphabet, codes.cpu()
        self._probs = trigram_probs(self._codes, alphabet.nothing)[1]

    def decisions(self, noisy: Tensor, rate: float, all_edits: bool = False) -> Tensor:
        """Return the likeliest character at each position."""
        size = self._alphabet.nothing
        parts = torch.split(noisy, max(1, _CELLS_AT_ONCE // (noisy.shape[1] * size**2)))
        return copy_of(torch.cat([self._likeliest(part, rate) for part in parts]), size)

    def sample(self, count: int, length: int) -> list[str]:
        """Draw texts from the trigram model."""
        starts = torch.randint(len(self._codes) - 1, (count,))
        columns = [self._codes[starts], self._codes[starts + 1]]
        for _ in range(length):
            columns.append(draw(self._probs[columns[-2], columns[-1]], 1)[:, 0])
        return [self._alphabet.decode(row) for row in torch.stack(columns[2:], 1).tolist()]

    def _likeliest(self, noisy: Tensor, rate: float) -> Tensor:
        """Forward-backward over pairs of characters, as [later, window, earlier]."""
        size = self._alphabet.nothing
        shown = torch.nn.functional.one_hot(noisy.T, size + 1)[..., :size].bool().transpose(1, 2)
        evidence = torch.where(shown, 1 - rate, rate / (size - 1))[..., None]
        by_middle = self._probs.transpose(0, 1).contiguous()
        pairs = torch.bincount(self._codes[1:] * size + self._codes[:-1], minlength=size**2).view(size, 1, size)
        forward = [pairs.float().expand(-1, len(noisy), -1)]
        for seen in evidence:
            reached = (forward[-1] @ by_middle).transpose(0, 2).contiguous() * seen
            forward.append(reached / reached.sum((0, 2), keepdim=True))
        backward, likeliest = torch.ones_like(forward[-1]), []
        for reached, seen in zip(forward[:0:-1], evidence.flip(0), strict=True):
            likeliest.append((reached * backward).sum(2).argmax(0))
            backward = (backward * seen).transpose(0, 2).contiguous() @ by_middle.transpose(1, 2)
            backward /= backward.sum((0, 2), keepdim=True)
        return torch.stack(likeliest[::-1], 1)


def compare_with_baselines(model: CharacterModel, dataset: Dataset) -> MetricsByModel:
    """Return the held-out metrics of the model, of copying and of trigrams."""
    alphabet, evaluator = dataset.alphabet, dataset.evaluator
    return {
        "checkpoint": evaluator.metrics(model),
        "copying": evaluator.metrics(Copying(alphabet)),
        "trigrams": evaluator.metrics(Trigrams(dataset.statistics.codes, alphabet)),
    }


def trained_controls(
    settings: ShakespeareSettings, dataset: Dataset, steps: int
) -> Iterator[tuple[str, dict[str, float]]]:
    """Train and evaluate each control, with the same network, seed, and numbers of updates and windows."""
    full, agents = replace(settings, steps=steps), len(settings.swarm.temperatures)
    usual = {name: (sum(getattr(full.swarm, name)) / agents,) for name in ("temperatures", "exploration")}
    alone = replace(full, steps=steps * agents, swarm=replace(full.swarm, elite=0.0, **usual))
    controls = {
        "full method": (_reinforced, full),
        "no curriculum": (_reinforced, replace(full, curriculum=replace(full.curriculum, enabled=False))),
        "no swarm": (_reinforced, alone),
        "supervised": (_supervised, alone),
    }
    for name, (train, own) in controls.items():
        set_up(own)
        model, phase = train(own, dataset)
        remark = f", stopped in phase {phase + 1}" if phase < len(PHASES) - 1 else ""
        yield f"{name} ({steps} steps{remark})", dataset.evaluator.metrics(model)


def _reinforced(settings: ShakespeareSettings, dataset: Dataset) -> tuple[CharacterModel, int]:
    swarm = Swarm(settings, dataset.statistics, dataset.alphabet)
    while swarm.steps < settings.steps:
        swarm.step()
    return swarm.consensus(), swarm.curriculum.phase


def _supervised(settings: ShakespeareSettings, dataset: Dataset) -> tuple[CharacterModel, int]:
    """Cross-entropy on the clean text in all phases at once. Where it writes freely, the clean text is its past too."""
    grpo, statistics = settings.grpo, dataset.statistics
    network = Network(settings.model, dataset.alphabet.nothing).to(statistics.codes.device)
    optimizer = Muon(network, grpo.learning_rate, grpo.weight_decay)
    for step in range(settings.steps):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(settings, step / settings.steps)
        windows = draw_windows(statistics, settings, settings.curriculum.shares, grpo.batch_size * grpo.batches)
        # In restoring it must learn not to trust its own past, which will hold mistakes.
        own = network.write(windows.noisy, windows.conditions, torch.zeros_like(windows.rates))
        past = torch.where((windows.rates < 1)[:, None, None], own, windows.wanted)
        for rows in torch.split(torch.arange(len(past)), grpo.batch_size):
            logits = network(windows.noisy[rows], windows.conditions[rows], past[rows])
            loss = 2 * torch.nn.functional.cross_entropy(logits.flatten(0, 2), windows.wanted[rows].flatten())
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
    return CharacterModel(network, dataset.alphabet, 1.0), len(PHASES) - 1
