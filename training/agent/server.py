"""Requests to an OpenAI-compatible server, with retries."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

import httpx
import openai

from narrative_assets.llm.backends.endpoint import endpoint_for
from narrative_assets.llm.backends.openai import ChatDialect, client_for
from narrative_assets.llm.errors import FatalError, RequestFailed, RetryableError
from narrative_assets.llm.rate_limit import retry
from narrative_assets.settings import WriterSettings
from training.agent.settings import AgentSettings

_RETRIES = 3
_MAX_FAILED_CALLS = 5


class InferenceClient:
    """Posts the agent's requests to the server that runs its policy."""

    def __init__(self, settings: AgentSettings) -> None:
        self._policy, self._improvements = settings.policy, settings.improvements
        self.model = self._policy.served_name or self._policy.model
        writer = WriterSettings(
            "openai", self.model, base_url=self._policy.base_url, api_key_env=self._policy.api_key_env
        )
        self._endpoint = endpoint_for(writer)
        self._dialect, self.url, self._failed_calls = ChatDialect(writer, self._endpoint), self._endpoint.url, 0

    def post(self, path: str, bodies: Sequence[dict[str, Any]]) -> list[Any]:
        """Return the answers that came. A failure is fatal without retries, or once several calls have got none."""
        results = asyncio.run(self._post_all(path, bodies))
        failures = [each for each in results if isinstance(each, Exception)]
        self._failed_calls = self._failed_calls + 1 if len(failures) == len(results) else 0
        if failures and (not self._improvements.retries or self._failed_calls >= _MAX_FAILED_CALLS):
            raise FatalError(f"{self.url} does not answer: {failures[0]}")
        return [each for each in results if not isinstance(each, Exception)]

    async def _post_all(self, path: str, bodies: Sequence[dict[str, Any]]) -> list[Any]:
        async with client_for(self._endpoint, self._policy.timeout) as client:
            if self._improvements.concurrent_alternatives:
                return await asyncio.gather(*(self._post_one(client, path, body) for body in bodies))
            return [await self._post_one(client, path, body) for body in bodies]

    async def _post_one(self, client: openai.AsyncOpenAI, path: str, body: dict[str, Any]) -> Any:
        """Return the answer, or the last failure."""
        attempt, retries = partial(self._attempt, client, path, body), _RETRIES if self._improvements.retries else 0
        try:
            return await retry(attempt, lambda errors: len(errors) > retries, self._policy.backoff)
        except (RetryableError, RequestFailed) as error:
            return error

    async def _attempt(self, client: openai.AsyncOpenAI, path: str, body: dict[str, Any]) -> Any:
        try:
            return (await client.post(path, body={"model": self.model, **body}, cast_to=httpx.Response)).json()
        except openai.APIStatusError as error:
            if error.status_code in (400, 422) and "logprobs" in error.response.text:
                raise FatalError(f"{self.url} refuses to give log-probabilities, which the agent needs.") from None
            raise self._dialect.error(error.status_code, error.response.text, error.response.headers) from None
        except (openai.APIConnectionError, httpx.HTTPError, ValueError) as error:
            raise RetryableError(self._endpoint.redact(str(error))) from None
