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
        """Return the outcome's perplexity after the prefix and each middle, which must all end alike.

        The outcome's tokens are those that it adds to the first prompt. A server's `text_offset` would not find them:
        vLLM adds up the lengths of decoded tokens, which count the BOS string and each piece of a split character.
        """
        prompts = [prefix + middles[0], *(prefix + middle + outcome for middle in middles)]
        batches = [prompts] if self._batched else [[prompt] for prompt in prompts]
        without, *echoes = (each for some in batches for each in self._echoes(some))
        count = max(1, len(echoes[0]) - len(without))
        return [math.exp(-fmean(each[-count:])) for each in echoes]

    def _echoes(self, prompts: list[str]) -> list[list[float]]:
        """Return the log-probabilities of each prompt's tokens, but for the first, which has none."""
        body = {"prompt": prompts, "max_tokens": 1, "echo": True, "logprobs": 0}
        if not (answers := self._server.post("/completions", [body])):
            raise FatalError(f"{self._server.url} did not score a prediction. Run again to go on.")
        return [self._read(answers[0], place) for place in range(len(prompts))]

    def _read(self, answer: Any, place: int) -> list[float]:
        try:
            [echoed] = (choice["logprobs"] for choice in answer["choices"] if choice["index"] == place)
            _first, *logprobs, _written = echoed["token_logprobs"]
            return [float(each) for each in logprobs]
        except (KeyError, TypeError, ValueError):
            raise FatalError(
                f"{self._server.url} gives no log-probabilities of a prompt, which VR-CLI needs. "
                "Use a server that obeys `echo`, such as vLLM, or set rewards.scorer=local."
            ) from None
