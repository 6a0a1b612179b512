"""Agents that learn side by side, from a shared buffer of their best windows and from whichever of them dominates."""

import copy
import math
from collections import defaultdict
from itertools import pairwise
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from training.shakespeare.agent import Agent, Experience, Rollout, Update
from training.shakespeare.curriculum import FIRST_WRITING, PHASES, Curriculum
from training.shakespeare.dataset import Windows, draw_windows
from training.shakespeare.decisions import copy_of
from training.shakespeare.evaluation import accuracy, gain_over_copying, phrases_of, share_in, valid_words
from training.shakespeare.model import CharacterModel, Policy, new_policy
from training.shakespeare.rewards import Statistics
from training.shakespeare.settings import ShakespeareSettings
from training.shakespeare.text import Alphabet

_PROBED = 4


def learning_rate(settings: ShakespeareSettings, share_done: float) -> float:
    """Return the scheduled rate: it rises over the first fiftieth, holds until the middle, and falls to 0."""
    return settings.grpo.learning_rate * min(0.1 + 45 * share_done, 1.0, 2 * (1 - share_done))


class Swarm:
    """The agents, with the curriculum and the replay buffer that they share."""

    def __init__(self, settings: ShakespeareSettings, statistics: Statistics, alphabet: Alphabet) -> None:
        self.settings, self._statistics, self._alphabet = settings, statistics, alphabet
        first = new_policy(settings.model, alphabet, statistics)
        characters = zip(settings.swarm.temperatures, settings.swarm.exploration, strict=True)
        self.agents = [Agent(copy.deepcopy(first), statistics, settings.grpo, *own) for own in characters]
        self.curriculum = Curriculum(settings.curriculum)
        self.buffer: Experience | None = None
        self.wins, self.shared, self.steps = [0] * len(self.agents), 0, 0
        # For each phase, the latest of its windows: as it was given, and as it was written.
        self.samples: dict[int, tuple[str, str]] = {}

    @property
    def _networks(self) -> list[Policy]:
        return [agent.network for agent in self.agents]

    def step(self) -> dict[str, float]:
        """Have each agent roll out and learn once, and return the step's metrics."""
        settings, phase, shares = self.settings, self.curriculum.phase, self.curriculum.shares
        size, metrics, greedy_rewards = settings.grpo.batch_size, defaultdict(list), []
        windows = None
        for agent in self.agents:
            windows = draw_windows(self._statistics, settings, shares, size * settings.grpo.batches, windows)
            for group in agent.optimizer.param_groups:
                group["lr"] = learning_rate(settings, self.steps / settings.steps)
            rollout, updates = agent.roll_out(windows), []
            for start in range(0, len(rollout.written), size):
                rows = slice(start, start + size)
                part = Rollout(rollout.written[rows], rollout.contexts[rows])
                updates.append(agent.learn(windows.rows(rows), part, self._replayed()))
                self._keep_elite(updates[-1], windows.phases[rows])
            written = torch.cat([update.experience.written for update in updates])
            greedy_rewards.append(torch.cat([update.greedy_rewards for update in updates]).mean().item())
            for found in (*(update.metrics for update in updates), self._observe(phase, windows, written)):
                for name, value in found.items():
                    metrics[name].append(value)
        best = greedy_rewards.index(max(greedy_rewards))
        diversity = self._diversity(updates[-1].experience.rows(slice(_PROBED)))
        self._credit(best)
        self.steps += 1
        return {name: fmean(values) for name, values in metrics.items()} | {
            "curriculum/phase": phase + 1,
            "curriculum/corruption_level": PHASES[phase].corruption,
            "swarm/best_agent": best,
            "swarm/diversity": diversity,
            "swarm/buffer": len(self.buffer.noisy) if self.buffer else 0,
            "swarm/times_shared": self.shared,
        }

    def consensus(self) -> CharacterModel:
        """Average the agents' weights and temperatures into one model. Sharing keeps them close enough."""
        network = copy.deepcopy(self.agents[0].network)
        with torch.no_grad():
            for mean, *own in zip(*(each.parameters() for each in (network, *self._networks)), strict=True):
                mean.copy_(sum(own[1:], own[0]) / len(own))
        return CharacterModel(network, self._alphabet, fmean(agent.temperature for agent in self.agents))

    def state(self) -> dict[str, Any]:
        """Return all that resuming needs, for a checkpoint."""
        return {
            "agents": [(agent.network.state_dict(), agent.optimizer.state_dict()) for agent in self.agents],
            "curriculum": self.curriculum.state(),
            "buffer": self.buffer and tuple(self.buffer),
            "counts": (self.wins, self.shared, self.steps),
            "samples": self.samples,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Resume from what `state` returned."""
        for agent, (weights, optimizer) in zip(self.agents, state["agents"], strict=True):
            agent.network.load_state_dict(weights)
            agent.optimizer.load_state_dict(optimizer)
        self.curriculum.restore(state["curriculum"])
        device = self._statistics.codes.device
        self.buffer = state["buffer"] and Experience(*(each.to(device) for each in state["buffer"]))
        (self.wins, self.shared, self.steps), self.samples = state["counts"], state["samples"]

    def _replayed(self) -> Experience | None:
        if self.buffer is None or not self.settings.swarm.replayed:
            return None
        return self.buffer.rows(torch.randint(len(self.buffer.noisy), (self.settings.swarm.replayed,)))

    def _keep_elite(self, update: Update, phases: Tensor) -> None:
        """A window is ranked against those of its own phase, or the least corrupted ones would be all the elite."""
        same = (phases[:, None] == phases).float()
        relative_reward = update.greedy_rewards - same @ update.greedy_rewards / same.sum(1)
        if count := math.floor(len(phases) * self.settings.swarm.elite + 0.5):
            elite = update.experience.rows(relative_reward.topk(count).indices)
            kept = elite if self.buffer is None else elite.joined(self.buffer)
            self.buffer = kept.rows(slice(self.settings.swarm.buffer_size))

    def _credit(self, best: int) -> None:
        self.wins[best] += 1
        if self.wins[best] < self.settings.swarm.dominance or len(self.agents) == 1:
            return
        leader = list(self.agents[best].network.parameters())
        with torch.no_grad():
            for agent in self.agents:
                for own, leading in zip(agent.network.parameters(), leader, strict=True):
                    own.lerp_(leading, self.settings.swarm.blend)
        self.wins, self.shared = [0] * len(self.agents), self.shared + 1

    @torch.no_grad()
    def _diversity(self, probe: Experience) -> float:
        """The Jensen-Shannon divergence of the agents' policies on the same windows, in bits."""
        logits = [each.network(*probe[:4]) / each.temperature for each in self.agents]
        probs = torch.stack(logits)[..., 1, :].softmax(-1)
        nats = torch.special.entr(probs.mean(0)).sum(-1) - torch.special.entr(probs).sum(-1).mean(0)
        return max(0.0, float(nats.mean()) / math.log(2))

    def _observe(self, phase: int, windows: Windows, written: Tensor) -> dict[str, float]:
        """The metrics of a rollout's windows of the newest phase, which are also the curriculum's evidence."""
        statistics, decode = self._statistics, self._alphabet.decode
        for each, row in {each: row for row, each in enumerate(windows.phases.tolist())}.items():
            self.samples[each] = (decode(windows.noisy[row].tolist()), decode(written[row].flatten().tolist()))
        if not (newest := windows.phases == phase).any():
            return {}
        windows, written = windows.rows(newest), written[newest]
        given, texts = ([decode(row) for row in each.flatten(1).tolist()] for each in (windows.noisy, written))
        right = accuracy(written, windows.wanted)
        valid = valid_words(texts, statistics.vocabulary)
        if phase < FIRST_WRITING:
            copied = copy_of(windows.noisy, statistics.nothing)
            gain = gain_over_copying(right, accuracy(copied, windows.wanted))
        else:
            gain = gain_over_copying(valid, valid_words(given, statistics.vocabulary))
        if phase == self.curriculum.phase:
            self.curriculum.observe(gain)
        return {
            "curriculum/reconstruction_accuracy": right,
            "curriculum/gain_over_copying": gain,
            "emergence/unique_bigrams": len({pair for text in texts for pair in pairwise(text)}),
            "emergence/valid_words": valid,
            "emergence/shakespeare_phrases": share_in(phrases_of(texts), statistics.phrases),
        }
