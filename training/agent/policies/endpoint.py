"""A language model behind an OpenAI-compatible server as a policy."""

import math
import random
from typing import Any

from narrative_assets.llm.errors import FatalError
from training.agent.games.interface import Game
from training.agent.prompts import messages_for
from training.agent.server import InferenceClient
from training.agent.settings import PolicySettings
from training.agent.turns import Alternative, Situation

_TOP_TOKENS = 5


class EndpointPolicy:
    def __init__(self, server: InferenceClient, settings: PolicySettings) -> None:
        self._server, self._settings = server, settings

    def begin(self, game: Game) -> None: ...

    def propose(self, situation: Situation, count: int) -> list[Alternative]:
        body = {
            "messages": messages_for(situation),
            "max_tokens": self._settings.max_tokens,
            "temperature": self._settings.temperature,
            "logprobs": True,
            "top_logprobs": _TOP_TOKENS,
        }
        answers = self._server.post(
            "/chat/completions", [body | {"seed": random.getrandbits(31)} for _ in range(count)]
        )
        return [self._read(answer) for answer in answers]

    def _read(self, answer: Any) -> Alternative:
        try:
            choice = answer["choices"][0]
            text, tokens = choice["message"]["content"] or "", (choice.get("logprobs") or {}).get("content") or []
            entropies = [
                _entropy([each["logprob"] for each in token.get("top_logprobs") or [token]]) for token in tokens
            ]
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


def _entropy(log_odds: list[float]) -> float:
    """A lower bound: all the tokens that the server leaves out count as one."""
    odds = [math.exp(each) for each in log_odds]
    return -sum(each * math.log(each) for each in (*odds, 1 - sum(odds)) if each > 0)
