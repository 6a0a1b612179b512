"""One learner: GRPO with a group of characters at each position of a text that it wrote itself.

A group shares its prefix, so one pass of the network serves all of its samples. The only gradient is that of the
clipped policy loss and the entropy bonus: the clean text reaches the model through the reward alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from training.optimization import clipped_loss
from training.shakespeare.contexts import Context
from training.shakespeare.critic import SEQUENCE_LEVELS
from training.shakespeare.curriculum import FIRST_WRITING, PHASES
from training.shakespeare.dataset import Windows
from training.shakespeare.decisions import copy_of, draw, draw_group, is_writing
from training.shakespeare.model import Policy
from training.shakespeare.network import SparseMuon
from training.shakespeare.rewards import LEVELS, Statistics, reward_levels
from training.shakespeare.settings import Grpo

_RECONSTRUCTION = LEVELS.index("reconstruction")
# A ratio to a probability below this one could overflow.
_LEAST_LOGPROB = -30.0
_LEAST_BONUS, _BLIND = 1e-3, 0.01
# Credit rests on one draw, from a policy some updates old. Unbounded, it can outweigh the group and derail training.
_MOST_CREDIT = 0.5
# Unscaled, a group that rarely finds the right character would teach the least, though it has the most to learn.
# Each gives the divisor from the share of the group that was right.
_SCALINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "deviation": lambda right: (right * (1 - right)).sqrt() + 1e-4,
    "mean": lambda right: right.clamp(min=1e-6),
}


class Rollout(NamedTuple):
    """What an agent wrote, and the context before each position of it."""

    written: Tensor
    contexts: Tensor


class Experience(NamedTuple):
    """Scored groups. The last two are [window, position, 2, code], and a code that nobody drew has no advantage."""

    noisy: Tensor
    conditions: Tensor
    written: Tensor
    contexts: Tensor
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


def later_returns(rewards: Tensor, phases: Tensor, discount: float) -> Tensor:
    """Return the discounted sum of the rewards after each position, each taken against the mean of its phase."""
    same = (phases[:, None] == phases).float()
    centred = rewards - (same @ rewards.mean(1) / same.sum(1))[:, None]
    places = torch.arange(rewards.shape[1], device=rewards.device)
    return centred @ (discount ** (places[:, None] - places).clamp(min=0)).tril(-1)


class Agent:
    """One member of the swarm: a network, its optimizer, its temperature and its entropy bonus."""

    def __init__(
        self, network: Policy, statistics: Statistics, settings: Grpo, temperature: float, exploration: float
    ) -> None:
        self.network, self.temperature, self.exploration = network, temperature, exploration
        self.optimizer = SparseMuon(network, settings.learning_rate, settings.weight_decay)
        self._settings, self._statistics = settings, statistics

    def roll_out(self, windows: Windows) -> Rollout:
        """Write the windows in which a character depends on those before it. `learn` writes the others."""
        written, rows = copy_of(windows.noisy, self._statistics.nothing), self._sequential(windows)
        if rows.any():
            own = windows.rows(rows)
            written[rows] = self.network.write(own.noisy, own.conditions, self.temperature * _heat(own))
        return Rollout(written, self._statistics.tracker.trace(written[..., 1]))

    def learn(self, windows: Windows, rollout: Rollout, replayed: Experience | None) -> Update:
        """Sample and score a group at each position, and update the network on those and the replayed ones."""
        seen: tuple[Tensor, ...] = (windows.noisy, windows.conditions, *rollout)
        if replayed is not None:
            seen = tuple(map(torch.cat, zip(seen, replayed[:4], strict=True)))
        policy = self._policy(*seen)
        own = policy[: len(windows.noisy)].detach()
        written, rows = rollout.written.clone(), ~self._sequential(windows)
        written[rows] = draw((own[rows] / _heat(windows)[rows, None, None, None]).softmax(-1))
        update = self._scored(windows, rollout._replace(written=written), own)
        batch = update.experience if replayed is None else update.experience.joined(replayed)
        for done in range(self._settings.passes):
            policy = self._policy(*seen) if done else policy
            losses = clipped_loss(policy, batch.logprobs, batch.advantages, self._settings.clip_range)
            entropy = -(policy.exp() * policy).sum((-1, -2)).mean(1)
            # In writing, the bonus is part of the advantage.
            loss = losses.sum((-1, -2)).mean() - self.exploration * (entropy * ~is_writing(batch.conditions)).mean()
            self.optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            self.optimizer.step()
        update.metrics.update({"policy/loss": loss.item(), "policy/entropy": entropy.mean().item()})
        return update

    def _sequential(self, windows: Windows) -> Tensor:
        return windows.phases >= self.network.first_sequential_phase

    def _policy(self, *seen: Tensor) -> Tensor:
        logits: Tensor = self.network(*seen)
        return (logits / self.temperature).log_softmax(-1).clamp(min=_LEAST_LOGPROB)

    def _scored(self, windows: Windows, rollout: Rollout, policy: Tensor) -> Update:
        """Each code's advantage is summed over its draws, so the group's size changes only the noise."""
        probs, statistics = policy.exp(), self._statistics
        group = draw_group(probs, self._settings.group_size)
        drawn, phases, rows = group[:, :, 1], windows.phases, windows.phases >= FIRST_WRITING
        weights = torch.tensor([phase.weights for phase in PHASES], device=policy.device)[phases].T[..., None, None]
        levels = reward_levels(statistics, rollout.written, windows.wanted, probs[:, :, 1], drawn)
        paid = levels * weights[: len(LEVELS)]
        rewards, metrics = paid.sum(0), _means(LEVELS, levels, drawn)
        language = rewards - paid[_RECONSTRUCTION]
        advantages = self._restoring(windows, group) * weights[_RECONSTRUCTION, ..., None]
        advantages[:, :, 1] += (language - (language * drawn).sum(-1, keepdim=True)) * drawn
        if rows.any():
            written = rollout.written[rows, :, 1]
            levels = statistics.critic.levels(Context.of(rollout.contexts[rows]), written)
            rewards[rows] += (levels * weights[len(LEVELS) :, rows]).sum(0)
            metrics |= _means(SEQUENCE_LEVELS, levels, drawn[rows])
            advantages[rows, :, 1] = self._writing(rewards[rows], probs[rows, :, 1], written, phases[rows])
        greedy = rewards.gather(-1, policy[:, :, 1].argmax(-1, keepdim=True)).mean((1, 2))
        experience = Experience(windows.noisy, windows.conditions, *rollout, policy, advantages)
        return Update(experience, greedy, metrics | _means(("total",), rewards[None], drawn))

    def _writing(self, rewards: Tensor, probs: Tensor, written: Tensor, phases: Tensor) -> Tensor:
        """The advantages of exponentiated rewards, with the entropy bonus inside, over their group's mean.

        Plain rewards lead to the same policy in theory. In practice they drop all but a few dozen words, since a
        character that has grown rare has too little gradient to return.
        """
        bonus = max(self.exploration, _LEAST_BONUS)
        # A few draws are blind. Without them a policy that has become certain would never learn of anything better.
        proposal = (1 - _BLIND) * probs
        proposal[..., :-1] += _BLIND / self._statistics.nothing
        drawn = draw_group(proposal, self._settings.group_size) / proposal.clamp(min=1e-12)
        scores = rewards / bonus + drawn.log()
        # The character that was written also answers for the worth of the positions that it led to.
        credit = later_returns(scores.logsumexp(-1), phases, self._settings.discount)
        credit = credit.clamp(-_MOST_CREDIT, _MOST_CREDIT)[..., None]
        return bonus * (scores.softmax(-1) - drawn * probs).scatter_add_(-1, written[..., None], credit)

    def _restoring(self, windows: Windows, group: Tensor) -> Tensor:
        """The advantages of a reward of 1 for the right code."""
        wanted = windows.wanted[..., None]
        right = group.gather(-1, wanted)
        mending = wanted != copy_of(windows.noisy, self._statistics.nothing)[..., None]
        scale = (1 + self._settings.repair_bonus * mending) / _SCALINGS[self._settings.scaling](right)
        return (group * (-right * scale)).scatter_add_(-1, wanted, right * scale)


def _heat(windows: Windows) -> Tensor:
    """Restoring is nearly greedy. Writing samples the policy itself, as credit over time needs."""
    return windows.rates.masked_fill(windows.phases >= FIRST_WRITING, 1.0)


def _means(names: tuple[str, ...], levels: Tensor, drawn: Tensor) -> dict[str, float]:
    means = (levels.flatten(1) @ drawn.flatten() / drawn[..., 0].numel()).tolist()
    return {f"reward/{name}": mean for name, mean in zip(names, means, strict=True)}
