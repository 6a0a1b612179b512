"""Perplexities from a server that echoes a prompt with its log-probabilities, as vLLM does."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from narrative_assets.llm.errors import FatalError
from training.agent.server import InferenceClient


class EndpointScorer:
    """Asks a server for perplexities. Batched, all prompts go in one request, and can share a cached prefix."""

    def __init__(self, server: InferenceClient, batched: bool) -> None:
        self.name, self._server, self._batched = f"{server.url} {server.model}", server, batched

    def perplexities(self, prefix: str, middles: Sequence[str], outcome: str) -> list[float]:
        """Return the outcome's perplexity after the prefix and each middle."""
        prompts = [prefix + middle + outcome for middle in middles]
        found = []
        for some in [prompts] if self._batched else [[prompt] for prompt in prompts]:
            body = {"prompt": some, "max_tokens": 1, "echo": True, "logprobs": 0}
            if not (answers := self._server.post("/completions", [body])):
                raise FatalError(f"{self._server.url} did not score a prediction. Run again to go on.")
            found += [self._read(answers[0], place, prompt, len(outcome)) for place, prompt in enumerate(some)]
        return found

    def _read(self, answer: Any, place: int, prompt: str, length: int) -> float:
        try:
            [echoed] = (choice["logprobs"] for choice in answer["choices"] if choice["index"] == place)
            tokens = zip(echoed["text_offset"], echoed["token_logprobs"], strict=True)
            return math.exp(-fmean(probs for offset, probs in tokens if len(prompt) - length <= offset < len(prompt)))
        except (KeyError, TypeError, ValueError):
            raise FatalError(
                f"{self._server.url} gives no log-probabilities of a prompt, which VR-CLI needs. "
                "Use a server that obeys `echo`, such as vLLM, or set rewards.scorer=local."
            ) from None
