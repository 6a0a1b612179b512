"""Perplexities from a language model in this process."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from narrative_assets.llm.backends.sampling import Model


class ModelScorer:
    """Computes perplexities with the LoRA adapter off, so that the agent cannot change its own judge."""

    def __init__(self, name: str, model: Model, batched: bool) -> None:
        self.name, self._model, self._batched = name, model, batched
        # A model whose tokenizer begins every text with BOS has never seen one without.
        begin = [model.tokenizer.bos_token_id]
        self._begin: list[int] = begin if model.tokenizer("a")["input_ids"][:1] == begin else []

    @torch.inference_mode()
    def perplexities(self, prefix: str, middles: Sequence[str], outcome: str) -> list[float]:
        """Return the outcome's perplexity after the prefix and each middle."""
        network = self._model.network.eval()
        encoded = self._model.tokenizer([prefix, outcome, *middles], add_special_tokens=False)
        start, wanted, *between = encoded["input_ids"]
        start = self._begin + start
        frozen: AbstractContextManager[Any] = getattr(network, "disable_adapter", nullcontext)()
        with frozen:
            if self._batched:
                logits = list(self._after_shared(start, [middle + wanted[:-1] for middle in between], len(wanted)))
            else:
                wholes = (self._tensor([start + middle + wanted[:-1]]) for middle in between)
                logits = [network(whole, use_cache=False, logits_to_keep=len(wanted)).logits[0] for whole in wholes]
        return [math.exp(torch.nn.functional.cross_entropy(each.float(), self._tensor(wanted))) for each in logits]

    def _after_shared(self, start: list[int], tails: list[list[int]], kept: int) -> Tensor:
        """The prefix is read once. The tails are padded on their left, so that their outcomes line up."""
        network, width = self._model.network, max(map(len, tails))
        cache = network(self._tensor([start]), use_cache=True, logits_to_keep=1).cache
        cache.reorder_cache(self._tensor([0] * len(tails)))
        tokens = self._tensor([[0] * (width - len(tail)) + tail for tail in tails])
        mask = self._tensor([[1] * len(start) + [0] * (width - len(tail)) + [1] * len(tail) for tail in tails])
        positions = mask.cumsum(1)[:, len(start) :] - 1
        logits: Tensor = network(
            tokens, attention_mask=mask, position_ids=positions, cache=cache, logits_to_keep=kept
        ).logits
        return logits

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, device=self._model.network.device)
