"""Requests to an OpenAI-compatible server, with retries."""

import asyncio
from collections.abc import Sequence
from typing import Any

import httpx
import openai

from narrative_assets.llm.backends.chat import Dialect
from narrative_assets.llm.backends.endpoint import client_for, endpoint_for
from narrative_assets.llm.errors import FatalError, RequestFailed, RetryableError
from narrative_assets.settings import WriterSettings
from training.agent.settings import AgentSettings

_RETRIES = 3
_LONGEST_WAIT = 60.0
_MOST_BLANKS_IN_A_ROW = 5


class Server:
    def __init__(self, settings: AgentSettings) -> None:
        self._policy, self._improvements = settings.policy, settings.improvements
        self.model = self._policy.served_name or self._policy.model
        writer = WriterSettings(
            "openai", self.model, base_url=self._policy.base_url, api_key_env=self._policy.api_key_env
        )
        self._endpoint = endpoint_for(writer)
        self._dialect, self.url, self._blanks = Dialect(writer, self._endpoint), self._endpoint.url, 0

    def post(self, path: str, bodies: Sequence[dict[str, Any]]) -> list[Any]:
        """The answers that came. It stops the run if none has come for several calls, or if retries are off."""
        results = asyncio.run(self._post_all(path, bodies))
        failures = [each for each in results if isinstance(each, Exception)]
        self._blanks = self._blanks + 1 if len(failures) == len(results) else 0
        if failures and (not self._improvements.retries or self._blanks >= _MOST_BLANKS_IN_A_ROW):
            raise FatalError(f"{self.url} does not answer: {failures[0]}")
        return [each for each in results if not isinstance(each, Exception)]

    async def _post_all(self, path: str, bodies: Sequence[dict[str, Any]]) -> list[Any]:
        async with client_for(self._endpoint, self._policy.timeout) as client:
            if self._improvements.concurrent_alternatives:
                return await asyncio.gather(*(self._persist(client, path, body) for body in bodies))
            return [await self._persist(client, path, body) for body in bodies]

    async def _persist(self, client: openai.AsyncOpenAI, path: str, body: dict[str, Any]) -> Any:
        """The answer, or the last failure."""
        for tried in range(_RETRIES if self._improvements.retries else 0):
            if not isinstance(result := await self._try(client, path, body), RetryableError):
                return result
            await asyncio.sleep(min(result.wait or self._policy.backoff * 2**tried, _LONGEST_WAIT))
        return await self._try(client, path, body)

    async def _try(
        self, client: openai.AsyncOpenAI, path: str, body: dict[str, Any]
    ) -> Any | RetryableError | RequestFailed:
        try:
            return (await client.post(path, body={"model": self.model, **body}, cast_to=httpx.Response)).json()
        except openai.APIStatusError as error:
            if error.status_code in (400, 422) and "logprobs" in error.response.text:
                raise FatalError(f"{self.url} refuses to give log-probabilities, which the agent needs.") from None
            fault = self._dialect.fault(error.status_code, error.response.text, error.response.headers)
            if isinstance(fault, FatalError):
                raise fault from None
            return fault
        except (openai.APIConnectionError, httpx.HTTPError, ValueError) as error:
            return RetryableError(self._endpoint.redact(str(error)))
