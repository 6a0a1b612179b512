"""A server that speaks OpenAI's chat completions."""

import asyncio

import httpx
import openai

from narrative_assets.llm.backends.chat import Dialect
from narrative_assets.llm.backends.endpoint import client_for, endpoint_for
from narrative_assets.llm.errors import RetryableError
from narrative_assets.llm.types import Reply, Request
from narrative_assets.settings import WriterSettings


class Server:
    def __init__(self, writer: WriterSettings) -> None:
        self.endpoint = endpoint_for(writer)
        self.client = client_for(self.endpoint, writer.timeout)
        self.dialect = Dialect(writer, self.endpoint)
        self._timeout = writer.timeout

    async def answer(self, request_id: str, request: Request) -> Reply:
        while True:
            body = self.dialect.body(request)
            response = await self._post(body)
            status, text = response.status_code, response.text
            if response.is_success:
                return self.dialect.reply(text, request.max_tokens)
            if refusal := self.dialect.refusal(status, text, request.max_tokens):
                return refusal
            if not self.dialect.adapts(body, status, text):
                raise self.dialect.fault(status, text, response.headers)

    async def close(self) -> None:
        await self.client.close()

    async def _post(self, body: dict[str, object]) -> httpx.Response:
        """The SDK's errors can hold the key, so none of them leaves here, even as another's cause."""
        try:
            # The client's own timeout starts again with every byte, which a server that trickles never trips.
            async with asyncio.timeout(self._timeout):
                return await self.client.post("/chat/completions", body=body, cast_to=httpx.Response)
        except openai.APIStatusError as error:
            return error.response
        except (openai.APIConnectionError, TimeoutError) as error:
            setback = self._lost(error)
        raise setback

    def _lost(self, error: Exception) -> RetryableError:
        cause = error.__cause__
        reason = self.endpoint.redact(str(cause or "")).rstrip(".") or type(cause).__name__
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return RetryableError(f"cannot connect to {self.endpoint.url}: {reason}", "unreachable")
        if isinstance(error, TimeoutError | openai.APITimeoutError):
            return RetryableError(f"no answer within {self._timeout:g} s", billable=True)
        return RetryableError(f"the connection broke: {reason}", billable=True)
