"""One learner: GRPO with a group of characters at each position of a text that it wrote itself.

A group shares its prefix, so one pass of the network serves all of its samples. The only gradient is that of the
clipped policy loss and the entropy bonus: the clean text reaches the model through the reward alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from training.optimization import Muon, clipped_loss, group_advantages
from training.shakespeare.curriculum import PHASES
from training.shakespeare.dataset import Windows
from training.shakespeare.evaluation import copy_of
from training.shakespeare.network import Network, draw
from training.shakespeare.rewards import LEVELS, Statistics, reward_levels
from training.shakespeare.settings import Grpo

_LARGEST_GRADIENT = 1.0
_RECONSTRUCTION = LEVELS.index("reconstruction")
# Unscaled, a group that rarely finds the right character would teach the least, though it has the most to learn.
_SCALINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "deviation": group_advantages,
    "mean": lambda hits: group_advantages(hits, scaled=False) / hits.mean(-1, keepdim=True).clamp(min=1e-6),
}


class Experience(NamedTuple):
    """Scored groups. The last three are [window, position, 2, sample]."""

    noisy: Tensor
    conditions: Tensor
    written: Tensor
    drawn: Tensor
    logprobs: Tensor
    advantages: Tensor

    def rows(self, chosen: Tensor | slice) -> "Experience":
        """Select some of the windows."""
        return Experience(*(each[chosen] for each in self))

    def joined(self, other: "Experience") -> "Experience":
        """Concatenate the windows of both."""
        return Experience(*map(torch.cat, zip(self, other, strict=True)))


class Update(NamedTuple):
    """The result of an update. `greedy_rewards` has each window's mean greedy reward, which no temperature flatters."""

    experience: Experience
    greedy_rewards: Tensor
    metrics: dict[str, float]


class Agent:
    """One member of the swarm: a network, its optimizer, its temperature and its entropy bonus."""

    def __init__(self, network: Network, settings: Grpo, temperature: float, exploration: float) -> None:
        self.network, self.temperature, self.exploration = network, temperature, exploration
        self.optimizer = Muon(network, settings.learning_rate, settings.weight_decay)
        self._settings = settings

    def roll_out(self, windows: Windows) -> Tensor:
        """Write each window, at a temperature that rises with its corruption. Pure noise samples the policy."""
        return self.network.write(windows.noisy, windows.conditions, self.temperature * windows.rates)

    def learn(self, statistics: Statistics, windows: Windows, written: Tensor, replayed: Experience | None) -> Update:
        """Sample and score a group at each position, and update the network on those and the replayed ones."""
        count, seen = len(written), (windows.noisy, windows.conditions, written)
        if replayed is not None:
            seen = tuple(map(torch.cat, zip(seen, replayed[:3], strict=True)))  # type: ignore[assignment]
        policy = self._policy(*seen)
        update = self._scored(statistics, windows, written, policy[:count].detach())
        batch = update.experience if replayed is None else update.experience.joined(replayed)
        for done in range(self._settings.passes):
            policy = self._policy(*seen) if done else policy
            logprobs = policy.gather(-1, batch.drawn)
            losses = clipped_loss(logprobs, batch.logprobs, batch.advantages, self._settings.clip_range)
            entropy = -(policy.exp() * policy).sum((-1, -2)).mean()
            loss = losses.mean(-1).sum(-1).mean() - self.exploration * entropy
            self.optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), _LARGEST_GRADIENT)
            self.optimizer.step()
        update.metrics.update({"policy/loss": loss.item(), "policy/entropy": entropy.item()})
        return update

    def _policy(self, noisy: Tensor, conditions: Tensor, written: Tensor) -> Tensor:
        logits: Tensor = self.network(noisy, conditions, written)
        return (logits / self.temperature).log_softmax(-1)

    def _scored(self, statistics: Statistics, windows: Windows, written: Tensor, policy: Tensor) -> Update:
        # The likeliest character is scored with the group, but is no part of it.
        drawn = torch.cat([draw(policy.exp(), self._settings.group_size), policy.argmax(-1, keepdim=True)], -1)
        logprobs = policy.gather(-1, drawn)
        levels = reward_levels(statistics, written, windows.wanted, drawn[:, :, 1], logprobs[:, :, 1].exp())
        weights = torch.tensor([phase.weights for phase in PHASES], device=policy.device)[windows.phases]
        paid = levels * weights.T[:, :, None, None]
        own, restoring = paid.sum(0), weights[:, _RECONSTRUCTION, None, None, None]
        hits = (drawn == windows.wanted[..., None])[..., :-1].float()
        mending = (windows.wanted != copy_of(windows.noisy, statistics.nothing))[..., None]
        advantages = restoring * (1 + self._settings.repair_bonus * mending) * _SCALINGS[self._settings.scaling](hits)
        advantages[:, :, 1] += group_advantages((own - paid[_RECONSTRUCTION])[..., :-1], scaled=False)
        group = drawn[..., :-1], logprobs[..., :-1]
        experience = Experience(windows.noisy, windows.conditions, written, *group, advantages)
        means = levels[..., :-1].mean((1, 2, 3)).tolist()
        metrics = {f"reward/{level}": mean for level, mean in zip(LEVELS, means, strict=True)}
        return Update(experience, own[..., -1].mean(1), metrics | {"reward/total": own[..., :-1].mean().item()})
