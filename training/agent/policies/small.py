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

from training.agent.games.interface import Game
from training.agent.policies.features import BUCKETS, command_features
from training.agent.replies import LONGEST_MEMORY, Reply, written
from training.agent.settings import Learning
from training.agent.turns import Alternative, Situation, Turn, confidence
from training.policy_loss import clipped_loss, group_advantages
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
        """The log-odds of each command in each situation, padded with what is as good as impossible."""
        bags, device = [bag for each in situations for bag in command_features(each)], self.offsets.device
        starts = torch.tensor([0, *accumulate(map(len, bags[:-1]))], device=device)
        summed = self.features(torch.tensor([code for bag in bags for code in bag], device=device), starts)
        logits = summed[:, 0] + self.combine((summed[:, 1:] + self.offsets).relu())[:, 0]
        rows = logits.split([len(each.view.commands) for each in situations])
        return nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=-1e4).log_softmax(-1)


class SmallPolicy:
    """Its entropy for a command is that command's surprisal, and it expects what `expectation` recalls."""

    def __init__(
        self, settings: Learning, expectation: Callable[[str], str | None], device: torch.device, folder: Path | None
    ) -> None:
        self._settings, self._expectation = settings, expectation
        self.network = _Network().to(device)
        if folder is not None:
            load_weights(self.network, folder / _WEIGHTS_FILE)
        # The large epsilon keeps a feature that is rarely met from leaping at each meeting.
        self._optimizer = torch.optim.Adam(self.network.parameters(), settings.learning_rate, eps=1e-5, fused=True)

    def begin(self, game: Game) -> None: ...

    @torch.no_grad()
    def propose(self, situation: Situation, count: int) -> list[Alternative]:
        log_odds, alternatives = self.network([situation])[0].tolist(), []
        for place in random.choices(range(len(log_odds)), list(map(math.exp, log_odds)), k=count):
            command, own = situation.view.commands[place], log_odds[place]
            expected = self._expectation(command) or "Something new."
            reply = Reply(f"Its odds are {math.exp(own):.0%}.", command[:LONGEST_MEMORY], command, expected)
            # Not parsed again: a story's own words could break the form.
            alternatives.append(Alternative(written(reply), reply, None, -own, confidence([-own]), [own]))
        return alternatives

    def update(self, turns: Sequence[Turn], weights: Sequence[float], pace: float) -> dict[str, float]:
        def table(value: Callable[[Turn, Any], float]) -> Tensor:
            rows = [[value(turn, each) for each in turn.alternatives] for turn in turns]
            return torch.tensor(rows, device=self.network.offsets.device)

        policy = self.network([turn.situation for turn in turns])
        drawn = policy.gather(1, table(lambda turn, each: turn.situation.view.commands.index(each.reply.command)))
        advantages = group_advantages(table(lambda _, each: each.score), scaled=False)
        losses = clipped_loss(drawn, table(lambda _, each: each.log_odds[0]), advantages, self._settings.clip_range)
        entropy = -(policy.exp() * policy).sum(1).mean()
        loss = (losses.mean(1) * policy.new_tensor(weights)).mean() - self._settings.entropy_bonus * entropy
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.param_groups[0]["lr"] = pace * self._settings.learning_rate
        self._optimizer.step()
        return {"loss": loss.item(), "entropy": entropy.item()}

    def save(self, folder: Path) -> None:
        save_file(self.network.state_dict(), folder / _WEIGHTS_FILE)

    def state(self) -> dict[str, Any]:
        return self._optimizer.state_dict()

    def restore(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state)
