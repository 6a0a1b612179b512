"""A checkpoint beside its controls."""

from collections.abc import Callable, Iterator

import torch
from msgspec.structs import replace

from training.devices import set_up
from training.muon import Muon
from training.shakespeare.baselines import Copying, Trigrams
from training.shakespeare.curriculum import PHASES
from training.shakespeare.material import Material
from training.shakespeare.model import CharacterModel
from training.shakespeare.network import Network
from training.shakespeare.settings import ShakespeareSettings
from training.shakespeare.swarm import Swarm, learning_rate
from training.shakespeare.windows import draw_windows

Figures = dict[str, dict[str, float]]


def beside_baselines(model: CharacterModel, material: Material) -> Figures:
    alphabet, examination = material.alphabet, material.examination
    return {
        "checkpoint": examination.figures(model),
        "copying": examination.figures(Copying(alphabet)),
        "trigrams": examination.figures(Trigrams(material.statistics.codes, alphabet)),
    }


def trained_controls(
    settings: ShakespeareSettings, material: Material, steps: int
) -> Iterator[tuple[str, dict[str, float]]]:
    """Each has the same network, seed and number of updates, on the same number of windows."""
    full, agents = replace(settings, steps=steps), len(settings.swarm.temperatures)
    usual = {name: (sum(getattr(full.swarm, name)) / agents,) for name in ("temperatures", "exploration")}
    alone = replace(full, steps=steps * agents, swarm=replace(full.swarm, elite=0.0, **usual))
    controls: dict[
        str, tuple[Callable[[ShakespeareSettings, Material], tuple[CharacterModel, int]], ShakespeareSettings]
    ] = {
        "full method": (_reinforced, full),
        "no curriculum": (_reinforced, replace(full, curriculum=replace(full.curriculum, enabled=False))),
        "no swarm": (_reinforced, alone),
        "supervised": (_supervised, alone),
    }
    for name, (train, own) in controls.items():
        set_up(own)
        model, phase = train(own, material)
        remark = f", stopped in phase {phase + 1}" if phase < len(PHASES) - 1 else ""
        yield f"{name} ({steps} steps{remark})", material.examination.figures(model)


def _reinforced(settings: ShakespeareSettings, material: Material) -> tuple[CharacterModel, int]:
    swarm = Swarm(settings, material.statistics, material.alphabet)
    while swarm.steps < settings.steps:
        swarm.step()
    return swarm.consensus(), swarm.curriculum.phase


def _supervised(settings: ShakespeareSettings, material: Material) -> tuple[CharacterModel, int]:
    """Cross-entropy on the clean text in all phases at once. Where it writes freely, the clean text is its past too."""
    grpo, statistics = settings.grpo, material.statistics
    network = Network(settings.model, material.alphabet.nothing).to(statistics.codes.device)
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
    return CharacterModel(network, material.alphabet, 1.0), len(PHASES) - 1
