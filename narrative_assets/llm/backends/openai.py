"""The online back end, and chat completions as servers really speak them: the bodies, and what errors mean."""

import asyncio
import email.utils
import json
import logging
import re
import time
from collections.abc import Mapping
from typing import Any

import httpx
import openai
from msgspec.structs import replace

from narrative_assets.llm.backends.completions import read_completion
from narrative_assets.llm.backends.context import OLLAMA_DEFAULT, entries, get_json, ollama_context, overflow
from narrative_assets.llm.backends.endpoint import OPENAI_KEY, OPENAI_URL, Endpoint, endpoint_for
from narrative_assets.llm.errors import (
    FatalError,
    KeyRejected,
    LimitRejected,
    RequestFailed,
    RequestTooLong,
    RetryableError,
    UnknownModel,
)
from narrative_assets.llm.types import ANY_OBJECT, Backend, Reply, Request, truncation_message
from narrative_assets.settings import WriterSettings, origin

log = logging.getLogger(__name__)

_OTHER_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_NO_MONEY = re.compile(r"insufficient_quota|billing_hard_limit|credit balance|api usage limit|spend(ing)?.limit")
_NO_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|model\b.{0,120}(not found|does not exist)")
_UNSUPPORTED = re.compile(r"unsupported|not support|unrecognized|unknown|not permitted|unexpected|unavailable")
_TOO_LONG = re.compile(r"context.(length|size|window)|request too large|(prompt|input) is too long")
_LIMIT_TOO_HIGH = re.compile(
    r"max_(completion_|new_)?tokens.{0,200}(too large|at most|maximum|less than|exceed|<=|range)"
)
_LIMIT_REACHED = re.compile(r"output limit was reached")
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt|(input|prompt) was flagged|flagged_input")
_THROTTLED = re.compile(r"rate.?limit|too.many.requests")
# Anthropic rejects a schema with any of these. It is better sent without them than not at all.
_BOUND = re.compile(r"(min|max)(Length|Items|imum)|pattern")
# Under either of these xgrammar, and so vLLM, allows no escape in a string: no quotation mark and no line break.
_LENGTH = re.compile(r"(min|max)Length")
_OPTIONAL = {"response_format": re.compile(r"response_format|json_schema"), "seed": re.compile(r"\bseed\b")}
_ERROR_WIDTH = 300
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PLAIN_HEADERS = re.compile(r"host|accept.*|connection|content-.*|transfer-encoding|user-agent|x-stainless-raw.*")


class OpenAIBackend(Backend):
    """Sends each request at once to a server that speaks OpenAI's chat completions."""

    def __init__(self, writer: WriterSettings) -> None:
        self.endpoint, self._writer, self._timeout = endpoint_for(writer), writer, writer.timeout
        self.client, self.dialect = client_for(self.endpoint, writer.timeout), ChatDialect(writer, self.endpoint)
        self._context = writer.context_tokens
        self._is_identified, self._identifying = False, asyncio.Lock()

    async def complete(self, request_id: str, request: Request) -> Reply:
        """Post the request, and fail a reply that was written without the whole prompt."""
        if (context := self._writer.context_tokens) and request.fewest_prompt_tokens >= context:
            raise RequestTooLong(f"the prompt alone is longer than context_tokens, {context:,}")
        reply = await self.exchange(request)
        if reply.from_ollama and not self._context:
            self._context = await ollama_context(self.client, self._writer.model)
        context = self._context or (OLLAMA_DEFAULT if reply.from_ollama else None)
        if reply.status in ("ok", "truncated") and (cause := overflow(request, reply, context)):
            return replace(reply, status="failed", error=cause)
        return reply

    async def exchange(self, request: Request) -> Reply:
        """Post the request, and again without any optional field that the server rejects."""
        if not self._is_identified and _LENGTH.search(str(request.schema)):
            await self._identify()
        while True:
            body = self.dialect.body(request)
            response = await self._post(body)
            status = true_status(response.status_code, response.text)
            if not self.dialect.adapt(body, status, response.text):
                return self.dialect.read(status, response.text, response.headers, request.max_tokens)

    async def close(self) -> None:
        """Close the connections."""
        await self.client.close()

    async def _identify(self) -> None:
        """Let llama.cpp have a schema's lengths: its grammar allows escapes under them, and small models need them."""
        async with self._identifying:
            if not self._is_identified:
                listed = entries(await get_json(self.client, "models"), "data")
                if any(each.get("owned_by") == "llamacpp" for each in listed):
                    self.dialect.left_out = None
                self._is_identified = True

    async def _post(self, body: dict[str, object]) -> httpx.Response:
        """Post a body. The SDK's errors can hold the key, so none of them leaves here, even as another's cause."""
        try:
            # The client's own timeout starts again with every byte, which a server that trickles never trips.
            async with asyncio.timeout(self._timeout):
                return await self.client.post("/chat/completions", body=body, cast_to=httpx.Response)
        except openai.APIStatusError as error:
            return error.response
        except (openai.APIConnectionError, TimeoutError) as error:
            failure = self._connection_error(error)
        raise failure

    def _connection_error(self, error: Exception) -> RetryableError:
        cause = error.__cause__
        reason = self.endpoint.redact(str(cause or "")).rstrip(".") or type(cause).__name__
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return RetryableError(f"cannot connect to {self.endpoint.url}: {reason}", "unreachable")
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

    async def with_extra_headers(request: httpx.Request) -> None:
        request.headers.update(endpoint.headers)

    hooks = [] if endpoint.key_variable == OPENAI_KEY else [without_openai_headers]
    http = httpx.AsyncClient(
        # A pool scans all its idle connections for each request, so a large one costs more than it saves.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=8),
        trust_env=origin(endpoint.url)[1] not in _LOOPBACK,
        follow_redirects=False,
        event_hooks={"request": [*hooks, with_extra_headers]},
    )
    return openai.AsyncOpenAI(
        base_url=endpoint.url,
        api_key=endpoint.key or "none",
        max_retries=0,
        timeout=httpx.Timeout(timeout, connect=min(timeout, 15)),
        http_client=http,
    )


def true_status(status: int, text: str) -> int:
    """Give the status that a response stands for. Gateways send errors under HTTP 200, with the status in the body."""
    try:
        body = json.loads(text) if status < 300 else None
    except (ValueError, RecursionError):
        return status
    if not isinstance(body, dict) or body.get("choices") or not (error := body.get("error")):
        return status
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45][0-9][0-9]", code):
        return int(code)
    if _FILTERED.search(said := text.lower()):
        return 400
    return 402 if _NO_MONEY.search(said) else 429 if _THROTTLED.search(said) else status


class ChatDialect:
    """Writes requests for one server and reads its answers, learning from its errors which fields it accepts."""

    def __init__(self, writer: WriterSettings, endpoint: Endpoint) -> None:
        self._writer, self._endpoint = writer, endpoint
        is_openai = origin(endpoint.url) == origin(OPENAI_URL)
        # A server that does not know the newer name may ignore it, and then write without a limit.
        self._first_limit = self._limit = "max_completion_tokens" if is_openai else "max_tokens"
        self.dropped: set[str] = set()
        # The keywords that a schema is sent without.
        self.left_out: re.Pattern[str] | None = _LENGTH

    def body(self, request: Request) -> dict[str, Any]:
        """Build the JSON body of a request."""
        body = {
            "model": self._writer.model,
            "messages": request.messages,
            self._limit: request.max_tokens,
            "seed": request.seed,
            "temperature": self._writer.temperature,
            "response_format": _response_format(request.schema, self.left_out),
        }
        sent = {key: value for key, value in body.items() if value is not None and key not in self.dropped}
        return sent | self._writer.extra_body

    def adapt(self, body: Mapping[str, Any], status: int, text: str) -> bool:
        """Rename or drop, from now on, the field that an error is about, and tell whether there was one."""
        # A filter's error may quote the prompt, and with it any field's name.
        if status not in (400, 422) or _FILTERED.search(text.lower()):
            return False
        if self._first_limit in body and self._first_limit in text and _UNSUPPORTED.search(text.lower()):
            self._limit = _OTHER_LIMIT[self._first_limit]
            return True
        form = None if "response_format" in self._writer.extra_body else body.get("response_format")
        if form != _stripped(form, _BOUND) and "schema" in text.lower() and _BOUND.search(text):
            self.left_out = _BOUND
            return True
        for name, pattern in _OPTIONAL.items():
            if name in body and name not in self._writer.extra_body and pattern.search(text):
                if name not in self.dropped:
                    log.warning("%s does not take `%s`, so requests go without it.", self._endpoint.url, name)
                self.dropped.add(name)
                return True
        return False

    def read(self, status: int, text: str, headers: Mapping[str, str], max_tokens: int) -> Reply:
        """Turn a response and its `true_status` into a reply. Raises RetryableError, RequestFailed or FatalError."""
        if status < 300:
            if reply := read_completion(text, max_tokens):
                return replace(reply, error=reply.error and self._shortened(reply.error))
            raise RetryableError(f"the answer is no chat completion: {self.error_message(text)}", billable=True)
        if status in (400, 403) and _FILTERED.search(text.lower()):
            return Reply("refused", "", max_tokens, self.error_message(text), 0, 0)
        if status == 400 and _LIMIT_REACHED.search(text):
            return Reply("truncated", "", max_tokens, truncation_message(max_tokens), reasoned=True)
        raise self.error(status, text, headers)

    def error(self, status: int, text: str, headers: Mapping[str, str]) -> RetryableError | RequestFailed | FatalError:
        """Classify an error response: worth a retry, the end of this request, or the end of the run."""
        url, lowered, said = self._endpoint.url, text.lower(), f"HTTP {status}: {self.error_message(text)}"
        if status == 402 or _NO_MONEY.search(lowered):
            return FatalError(f"The quota at {url} is used up ({said}). Add credit and run again.")
        if status in (401, 403):
            if variable := self._endpoint.key_variable:
                return KeyRejected(f"{url} does not accept the key in {variable} ({said}).")
            return KeyRejected(f"{url} wants a key ({said}). Name the variable that holds it with --api-key-env.")
        if status in (404, 405) or (status == 400 and _NO_MODEL.search(lowered)):
            return UnknownModel(
                f"{url} does not serve the model {self._writer.model} ({said}). Check --model and --base-url."
            )
        if 300 <= status < 400:
            return FatalError(f"{url} redirects elsewhere (HTTP {status}). Give the final address with --base-url.")
        if status == 429 and "request too large" not in lowered:
            return RetryableError(said, "throttled", _retry_after(headers))
        if status in (408, 409) or status >= 500:
            return RetryableError(said, retry_after=_retry_after(headers), billable=status in (504, 524))
        if status == 413 or _TOO_LONG.search(lowered):
            return RequestTooLong(said)
        if _LIMIT_TOO_HIGH.search(lowered):
            return LimitRejected(
                f"{url} does not accept the token limit ({said}). Lower max_tokens or reasoning_tokens."
            )
        if named := [name for name in ("temperature", *_OTHER_LIMIT, *self._writer.extra_body) if name in text]:
            return FatalError(f"{url} does not accept `{named[0]}` as it is set ({said}). Change it in narrative.toml.")
        return RequestFailed(said)

    def error_message(self, text: str) -> str:
        """Give what an error response says, in one short line without secrets."""
        try:
            message = str(json.loads(text)["error"]["message"])
        except (ValueError, KeyError, TypeError, RecursionError):
            message = text
        return self._shortened(message)

    def _shortened(self, message: str) -> str:
        return " ".join(self._endpoint.redact(message).encode(errors="replace").decode().split())[:_ERROR_WIDTH]


def _response_format(schema: dict[str, Any] | None, left_out: re.Pattern[str] | None) -> dict[str, Any] | None:
    if schema is None:
        return None
    if schema == ANY_OBJECT:
        return {"type": "json_object"}
    sent = _stripped(schema, left_out) if left_out else schema
    return {"type": "json_schema", "json_schema": {"name": "draft", "strict": True, "schema": sent}}


def _stripped(part: Any, keywords: re.Pattern[str]) -> Any:
    """Copy a schema without some keywords. The cache knows a request by the whole schema, so this changes no key."""
    if isinstance(part, list):
        return [_stripped(each, keywords) for each in part]
    if not isinstance(part, dict):
        return part
    # An object under such a name is a field that happens to have it.
    kept = {key: value for key, value in part.items() if isinstance(value, dict) or not keywords.fullmatch(key)}
    return {key: _stripped(value, keywords) for key, value in kept.items()}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None
