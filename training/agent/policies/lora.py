"""Trains a LoRA adapter on scored groups, whoever wrote their replies."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from narrative_assets.llm.backends.sampling import Model
from training.agent.prompts import messages_for
from training.agent.settings import Learning
from training.agent.turns import Turn
from training.policy_loss import clipped_loss, group_advantages

_LARGEST_GRADIENT = 1.0


class LoraLearner:
    def __init__(self, model: Model, settings: Learning) -> None:
        self._model, self._settings = model, settings
        self._weights = [weight for weight in model.network.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.AdamW(self._weights, settings.lora_learning_rate, weight_decay=0.0)

    def update(self, turns: Sequence[Turn], weights: Sequence[float], pace: float) -> dict[str, float]:
        """One reply at a time, so that memory does not grow with the batch."""
        model, total = self._model, 0.0
        self._optimizer.zero_grad()
        for turn, weight in zip(turns, weights, strict=True):
            prompt = model.prompt(messages_for(turn.situation))
            advantages = group_advantages(torch.tensor([each.score for each in turn.alternatives]), scaled=False)
            for each, advantage in zip(turn.alternatives, advantages, strict=True):
                reply = [*model.tokenizer(each.text, add_special_tokens=False)["input_ids"], model.ends[0]]
                tokens = torch.tensor([prompt + reply], device=model.network.device)
                logits = model.network(tokens[:, :-1], use_cache=False, logits_to_keep=len(reply)).logits[0]
                log_odds = -torch.nn.functional.cross_entropy(
                    logits.float(), tokens[0, len(prompt) :], reduction="none"
                )
                each.log_odds = each.log_odds or log_odds.tolist()
                losses = clipped_loss(
                    log_odds, log_odds.new_tensor(each.log_odds), advantage, self._settings.clip_range
                )
                loss = losses.mean() * weight / len(turn.alternatives) / len(turns)
                loss.backward()  # type: ignore[no-untyped-call]
                total += loss.item()
        size = torch.nn.utils.clip_grad_norm_(self._weights, _LARGEST_GRADIENT)
        self._optimizer.param_groups[0]["lr"] = pace * self._settings.lora_learning_rate
        self._optimizer.step()
        return {"loss": total, "gradient_norm": size.item()}

    def save(self, folder: Path) -> None:
        self._model.network.save_pretrained(folder)
        self._model.tokenizer.save_pretrained(folder)
        (folder / "README.md").unlink(missing_ok=True)

    def state(self) -> dict[str, Any]:
        return self._optimizer.state_dict()

    def restore(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state)
