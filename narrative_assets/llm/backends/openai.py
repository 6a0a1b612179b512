"""The online back end, and chat completions as servers really speak them: bodies, replies, and what errors mean."""

import asyncio
import email.utils
import json
import logging
import re
import time
from collections.abc import Mapping
from typing import Any

import httpx
import msgspec
import openai
from msgspec import Struct

from narrative_assets.llm.backends.endpoint import OPENAI_KEY, OPENAI_URL, Endpoint, endpoint_for
from narrative_assets.llm.errors import FatalError, RequestFailed, RetryableError
from narrative_assets.llm.types import ANY_OBJECT, Backend, Reply, Request, truncation_message
from narrative_assets.settings import WriterSettings, origin

log = logging.getLogger(__name__)

_OTHER_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_NO_MONEY = re.compile(r"insufficient_quota|billing_hard_limit|credit balance")
_NO_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|model\b.{0,120}(not found|does not exist)")
_UNSUPPORTED = re.compile(r"unsupported|not support|unrecognized|unknown|not permitted|unexpected|unavailable")
_TOO_LONG = re.compile(r"context.(length|size|window)")
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt")
_OPTIONAL = {"response_format": re.compile(r"response_format|json_schema"), "seed": re.compile(r"\bseed\b")}
_ERROR_WIDTH = 300
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PLAIN_HEADERS = re.compile(r"host|accept.*|connection|content-.*|transfer-encoding|user-agent|x-stainless-raw.*")


class _Part(Struct):
    type: str = "text"
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class OpenAIBackend(Backend):
    """Sends each request at once to a server that speaks OpenAI's chat completions."""

    def __init__(self, writer: WriterSettings) -> None:
        self._endpoint, self._timeout = endpoint_for(writer), writer.timeout
        self._client, self._dialect = client_for(self._endpoint, writer.timeout), ChatDialect(writer, self._endpoint)

    async def complete(self, request_id: str, request: Request) -> Reply:
        """Post the request, and again without any optional field that the server rejects."""
        while True:
            body = self._dialect.body(request)
            response = await self._post(body)
            status, text = response.status_code, response.text
            if response.is_success:
                return self._dialect.reply(text, request.max_tokens)
            if refusal := self._dialect.refusal(status, text, request.max_tokens):
                return refusal
            if not self._dialect.adapt(body, status, text):
                raise self._dialect.error(status, text, response.headers)

    async def close(self) -> None:
        """Close the connections."""
        await self._client.close()

    async def _post(self, body: dict[str, object]) -> httpx.Response:
        """Post a body. The SDK's errors can hold the key, so none of them leaves here, even as another's cause."""
        try:
            # The client's own timeout starts again with every byte, which a server that trickles never trips.
            async with asyncio.timeout(self._timeout):
                return await self._client.post("/chat/completions", body=body, cast_to=httpx.Response)
        except openai.APIStatusError as error:
            return error.response
        except (openai.APIConnectionError, TimeoutError) as error:
            failure = self._connection_error(error)
        raise failure

    def _connection_error(self, error: Exception) -> RetryableError:
        cause = error.__cause__
        reason = self._endpoint.redact(str(cause or "")).rstrip(".") or type(cause).__name__
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return RetryableError(f"cannot connect to {self._endpoint.url}: {reason}", "unreachable")
        if isinstance(error, TimeoutError | openai.APITimeoutError):
            return RetryableError(f"no answer within {self._timeout:g} s", billable=True)
        return RetryableError(f"the connection broke: {reason}", billable=True)


def client_for(endpoint: Endpoint, timeout: float) -> openai.AsyncOpenAI:
    """Make an SDK client that neither retries, since every attempt must pass the budget, nor follows a redirect."""

    async def without_openai_headers(request: httpx.Request) -> None:
        """The SDK adds the organization, the project and custom headers from OPENAI_ variables, whatever the host."""
        for name in [name for name in request.headers if not _PLAIN_HEADERS.fullmatch(name)]:
            del request.headers[name]
        if endpoint.key:
            request.headers["authorization"] = f"Bearer {endpoint.key}"

    http = httpx.AsyncClient(
        # A pool scans all its idle connections for each request, so a large one costs more than it saves.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=8),
        trust_env=origin(endpoint.url)[1] not in _LOOPBACK,
        follow_redirects=False,
        event_hooks={"request": [] if endpoint.key_variable == OPENAI_KEY else [without_openai_headers]},
    )
    return openai.AsyncOpenAI(
        base_url=endpoint.url,
        api_key=endpoint.key or "none",
        max_retries=0,
        timeout=httpx.Timeout(timeout, connect=min(timeout, 15)),
        http_client=http,
    )


class ChatDialect:
    """Writes requests for one server and reads its answers, learning from its errors which fields it accepts."""

    def __init__(self, writer: WriterSettings, endpoint: Endpoint) -> None:
        self._writer, self._endpoint = writer, endpoint
        is_openai = origin(endpoint.url) == origin(OPENAI_URL)
        # A server that does not know the newer name may ignore it, and then write without a limit.
        self._first_limit = self._limit = "max_completion_tokens" if is_openai else "max_tokens"
        self._dropped: set[str] = set()

    def body(self, request: Request) -> dict[str, Any]:
        """Build the JSON body of a request."""
        body = {
            "model": self._writer.model,
            "messages": request.messages,
            self._limit: request.max_tokens,
            "seed": request.seed,
            "temperature": self._writer.temperature,
            "response_format": _response_format(request.schema),
        }
        sent = {key: value for key, value in body.items() if value is not None and key not in self._dropped}
        return sent | self._writer.extra_body

    def adapt(self, body: Mapping[str, Any], status: int, text: str) -> bool:
        """Rename or drop, from now on, the field that an error is about, and tell whether there was one."""
        if status not in (400, 422):
            return False
        if self._first_limit in body and self._first_limit in text and _UNSUPPORTED.search(text.lower()):
            self._limit = _OTHER_LIMIT[self._first_limit]
            return True
        for name, pattern in _OPTIONAL.items():
            if name in body and name not in self._writer.extra_body and pattern.search(text):
                if name not in self._dropped:
                    log.warning("%s does not take `%s`, so requests go without it.", self._endpoint.url, name)
                self._dropped.add(name)
                return True
        return False

    def reply(self, text: str, max_tokens: int) -> Reply:
        """Parse a successful response. Raises RetryableError if it is no chat completion."""
        try:
            # A reply that was cut inside a character can end in half a surrogate pair, which no file can hold.
            whole = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
            completion = msgspec.json.decode(whole, type=_Completion)
            choice, usage = completion.choices[0], completion.usage or _Usage()
        except (ValueError, IndexError, msgspec.MsgspecError):
            raise RetryableError(
                f"the answer is no chat completion: {self._error_message(text)}", billable=True
            ) from None
        content = choice.message.content or ""
        said = content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")
        reply = Reply("ok", said, max_tokens, None, usage.prompt_tokens, usage.completion_tokens)
        if choice.message.refusal or choice.finish_reason in ("content_filter", "refusal"):
            reason = choice.message.refusal or "the server's content filter stopped the reply"
            return msgspec.structs.replace(reply, status="refused", error=reason)
        if choice.finish_reason == "length":
            return msgspec.structs.replace(reply, status="truncated", error=truncation_message(max_tokens))
        return reply

    def refusal(self, status: int, text: str, max_tokens: int) -> Reply | None:
        """Turn a content filter's error into a refusal, which asking again would not change. Others give None."""
        filtered = status == 400 and _FILTERED.search(text)
        return Reply("refused", "", max_tokens, self._error_message(text), 0, 0) if filtered else None

    def error(self, status: int, text: str, headers: Mapping[str, str]) -> RetryableError | RequestFailed | FatalError:
        """Classify an error response: worth a retry, the end of this request, or the end of the run."""
        url, lowered, said = self._endpoint.url, text.lower(), f"HTTP {status}: {self._error_message(text)}"
        if status == 402 or _NO_MONEY.search(lowered):
            return FatalError(f"The quota at {url} is used up ({said}). Add credit and run again.")
        if status in (401, 403):
            if variable := self._endpoint.key_variable:
                return FatalError(f"{url} does not accept the key in {variable} ({said}).")
            return FatalError(f"{url} wants a key ({said}). Name the variable that holds it with --api-key-env.")
        if status in (404, 405) or (status == 400 and _NO_MODEL.search(lowered)):
            return FatalError(
                f"{url} does not serve the model {self._writer.model} ({said}). Check --model and --base-url."
            )
        if 300 <= status < 400:
            return FatalError(f"{url} redirects elsewhere (HTTP {status}). Give the final address with --base-url.")
        if status == 429 and "request too large" not in lowered:
            return RetryableError(said, "throttled", _retry_after(headers))
        if status in (408, 409) or status >= 500:
            return RetryableError(said, retry_after=_retry_after(headers), billable=status in (504, 524))
        named = [name for name in ("temperature", *_OTHER_LIMIT, *self._writer.extra_body) if name in text]
        if named and not _TOO_LONG.search(lowered):
            return FatalError(f"{url} does not accept `{named[0]}` as it is set ({said}). Change it in narrative.toml.")
        return RequestFailed(said)

    def _error_message(self, text: str) -> str:
        try:
            message = str(json.loads(text)["error"]["message"])
        except (ValueError, KeyError, TypeError):
            message = text
        return " ".join(self._endpoint.redact(message).encode(errors="replace").decode().split())[:_ERROR_WIDTH]


def _response_format(schema: dict[str, Any] | None) -> dict[str, Any] | None:
    if schema is None:
        return None
    if schema == ANY_OBJECT:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": {"name": "draft", "strict": True, "schema": schema}}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None
