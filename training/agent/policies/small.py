"""A small network that ranks the possible commands. It learns in minutes on a CPU."""

import math
import random
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from training.agent.policies.features import BUCKETS, command_features
from training.agent.settings import Learning
from training.agent.turns import LONGEST_MEMORY, Action, Alternative, Policy, Situation, Turn, confidence, format_action
from training.optimization import clipped_loss, group_advantages
from training.state import load_weights

_HIDDEN = 15
_WEIGHTS_FILE = "model.safetensors"


class _Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # From zero, so that a feature which training never met says nothing.
        self.features = nn.EmbeddingBag.from_pretrained(torch.zeros(BUCKETS, 1 + _HIDDEN), freeze=False, mode="sum")
        self.offsets = nn.Parameter(torch.linspace(-0.5, 0.5, _HIDDEN))
        self.combine = nn.Linear(_HIDDEN, 1, bias=False)

    def forward(self, situations: Sequence[Situation]) -> Tensor:
        """The log-probability of each command in each situation, padded with what is as good as impossible."""
        bags, device = [bag for each in situations for bag in command_features(each)], self.offsets.device
        starts = torch.tensor([0, *accumulate(map(len, bags[:-1]))], device=device)
        summed = self.features(torch.tensor([code for bag in bags for code in bag], device=device), starts)
        logits = summed[:, 0] + self.combine((summed[:, 1:] + self.offsets).relu())[:, 0]
        rows = logits.split([len(each.view.commands) for each in situations])
        return nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=-1e4).log_softmax(-1)


class SmallPolicy(Policy):
    """The small network as policy and learner. A command's entropy is its surprisal."""

    def __init__(
        self, settings: Learning, expectation: Callable[[str], str | None], device: torch.device, folder: Path | None
    ) -> None:
        self._settings, self._expectation = settings, expectation
        self.network = _Network().to(device)
        if folder is not None:
            load_weights(self.network, folder / _WEIGHTS_FILE)
        # The large epsilon keeps a feature that is rarely met from leaping at each meeting.
        self.optimizer = torch.optim.Adam(self.network.parameters(), settings.learning_rate, eps=1e-5, fused=True)

    @torch.no_grad()
    def propose(self, situation: Situation, count: int) -> list[Alternative]:
        """Sample that many commands, each predicting the outcome that `expectation` recalls."""
        logprobs, alternatives = self.network([situation])[0].tolist(), []
        for place in random.choices(range(len(logprobs)), list(map(math.exp, logprobs)), k=count):
            command, own = situation.view.commands[place], logprobs[place]
            expected = self._expectation(command) or "Something new."
            reply = Action(f"Its odds are {math.exp(own):.0%}.", command[:LONGEST_MEMORY], command, expected)
            # Not parsed again: a story's own words could break the form.
            alternatives.append(Alternative(format_action(reply), reply, None, -own, confidence([-own]), [own]))
        return alternatives

    def update(self, turns: Sequence[Turn], weights: Sequence[float], pace: float) -> dict[str, float]:
        """Take one step of the optimizer on the clipped loss, less an entropy bonus."""

        def table(value: Callable[[Turn, Any], float]) -> Tensor:
            rows = [[value(turn, each) for each in turn.alternatives] for turn in turns]
            return torch.tensor(rows, device=self.network.offsets.device)

        policy = self.network([turn.situation for turn in turns])
        drawn = policy.gather(1, table(lambda turn, each: turn.situation.view.commands.index(each.reply.command)))
        advantages = group_advantages(table(lambda _, each: each.score), scaled=False)
        losses = clipped_loss(drawn, table(lambda _, each: each.logprobs[0]), advantages, self._settings.clip_range)
        entropy = -(policy.exp() * policy).sum(1).mean()
        loss = (losses.mean(1) * policy.new_tensor(weights)).mean() - self._settings.entropy_bonus * entropy
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.param_groups[0]["lr"] = pace * self._settings.learning_rate
        self.optimizer.step()
        return {"loss": loss.item(), "entropy": entropy.item()}

    def save(self, folder: Path) -> None:
        """Write the weights into a folder."""
        save_file(self.network.state_dict(), folder / _WEIGHTS_FILE)
