"""A language model behind an OpenAI-compatible server as a policy."""

import math
import random
from typing import Any

from narrative_assets.llm.errors import FatalError
from training.agent.server import InferenceClient
from training.agent.settings import PolicySettings
from training.agent.turns import Alternative, Policy, Situation, messages_for

_TOP_TOKENS = 5


class EndpointPolicy(Policy):
    """Samples replies from a server, and takes their entropy from its top log-probabilities."""

    def __init__(self, server: InferenceClient, settings: PolicySettings) -> None:
        self._server, self._settings = server, settings

    def propose(self, situation: Situation, count: int) -> list[Alternative]:
        """Request that many replies, each with its own seed."""
        body = {
            "messages": messages_for(situation),
            "max_tokens": self._settings.max_tokens,
            "temperature": self._settings.temperature,
            "logprobs": True,
            "top_logprobs": _TOP_TOKENS,
        }
        bodies = [body | {"seed": random.getrandbits(31)} for _ in range(count)]
        return [self._read(answer) for answer in self._server.post("/chat/completions", bodies)]

    def _read(self, answer: Any) -> Alternative:
        try:
            choice = answer["choices"][0]
            text, tokens = choice["message"]["content"] or "", (choice.get("logprobs") or {}).get("content") or []
            tops = (token.get("top_logprobs") or [token] for token in tokens)
            entropies = [_entropy([each["logprob"] for each in top]) for top in tops]
            text = text.encode(errors="replace").decode()
        except (KeyError, IndexError, TypeError, AttributeError):
            raise FatalError(
                f"The answer of {self._server.url} is no chat completion. Check policy.base_url."
            ) from None
        if text and not entropies:
            raise FatalError(
                f"{self._server.url} gives no log-probabilities, so confidence cannot be measured. "
                "Use a server that does, such as vLLM or llama-server, or set policy.kind=local."
            )
        return Alternative.of(text, entropies)


def _entropy(logprobs: list[float]) -> float:
    """A lower bound: all the tokens that the server leaves out count as one."""
    probs = [math.exp(each) for each in logprobs]
    return -sum(each * math.log(each) for each in (*probs, 1 - sum(probs)) if each > 0)
