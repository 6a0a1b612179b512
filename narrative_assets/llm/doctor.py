"""Finds out what a server really does, with a few short requests that are not stored."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from narrative_assets.llm.backends.context import entries, get_json, length_in, ollama_context
from narrative_assets.llm.backends.openai import OpenAIBackend
from narrative_assets.llm.errors import (
    FatalError,
    KeyRejected,
    LimitRejected,
    RequestFailed,
    RequestTooLong,
    RetryableError,
    UnknownModel,
)
from narrative_assets.llm.rate_limit import retry
from narrative_assets.llm.reasoning import DEFAULT_ROOM, ReasoningRoom, has_reasoned
from narrative_assets.llm.types import Messages, Reply, Request, turn, without_thoughts
from narrative_assets.settings import WriterSettings

FIRST_BACKOFF = 1.0
_TRIES, _LIMIT, _LONGER_LIMIT, _MODELS_SHOWN = 2, 48, 1024, 8
# A small model copies only what earlier turns have shown it how to. The last is the probe.
_PASSAGES = ('"Go," he said.\n\nShe left.', '"Why?" I asked.\n\nNobody knew.', '"Stay," she said.\n\nHe sat down.')
# Nothing in the prompt leads to this answer, so only the schema can.
_PASSWORD = "kestrel"
# A word is at least a token, so this is longer than the commonest small context, 4,096.
_LONG_PROMPT = "stone river cloud field " * 1150
# A draft, its prompt and its repair; and any other request.
_WHOLE_STORY_CONTEXT, _SHORT_CONTEXT = 16_384, 4096
_DRAFT_PROMPT_TOKENS = 2000
_FAULTS = (RetryableError, RequestFailed, FatalError)


class Finding(Struct, frozen=True):
    """The result of one check. A run will not work until what has `failed` is mended."""

    check: str
    result: Literal["ok", "warning", "failed", "unknown"]
    found: str
    advice: str = ""


class Examination(Struct, frozen=True):
    """The findings, and the tokens that they took as far as the server counted them."""

    findings: list[Finding]
    prompt_tokens: int
    completion_tokens: int


def examine(writer: WriterSettings, schema: dict[str, Any]) -> Examination:
    """Check the server that the settings name. `schema` is the draft's, which is tried in `draft` mode."""

    async def run() -> Examination:
        doctor = _Doctor(writer, schema)
        try:
            findings = [finding async for finding in doctor.findings()]
        finally:
            await doctor.backend.close()
        asked = sum(reply.prompt_tokens or 0 for reply in doctor.replies)
        return Examination(findings, asked, sum(reply.completion_tokens or 0 for reply in doctor.replies))

    return asyncio.run(run())


class _Doctor:
    def __init__(self, writer: WriterSettings, schema: dict[str, Any]) -> None:
        self.backend, self.replies = OpenAIBackend(writer), list[Reply]()
        self._writer, self._schema, self._room = writer, schema, ReasoningRoom(writer)
        self._whole_story = writer.mode in ("draft", "raw")
        self._listed: list[dict[str, Any]] = []
        self._context_tokens: int | None = None
        # A request that the model is known to end by itself, and which can therefore be sent with a high limit.
        self._brief: Request | None = None

    async def findings(self) -> AsyncIterator[Finding]:
        endpoint = self.backend.endpoint
        self._listed = entries(await get_json(self.backend.client, "models"), "data")
        try:
            first = await self._ask(Request(_copying(as_json=False), _LIMIT, 0))
        except _FAULTS as error:
            yield self._first_failure(error)
            return
        yield Finding("server", "ok", f"{endpoint.url} answers")
        sent = f"the key in {endpoint.key_variable} is accepted" if endpoint.key else "requests are taken without one"
        yield Finding("key", "ok", sent)
        yield self._model()
        yield self._usage(first)
        checks: dict[str, Callable[[str], Awaitable[Finding]]] = {
            "reasoning": partial(self._reasoning, first),
            "structured output": self._structured,
            "quotes and line breaks": self._escapes,
            "context length": self._context,
            "token limit": self._limit,
        }
        for name, check in checks.items():
            try:
                yield await check(name)
            except _FAULTS as error:
                yield Finding(name, "failed", str(error), "Mend that, and run `narrative doctor` again.")

    async def _ask(self, request: Request) -> Reply:
        """Ask as a run would, with room for reasoning if the model turns out to need it."""
        name, asked = repr(request), self._room.as_set(request)

        async def attempt() -> Reply:
            while True:
                sent = self._room.to_send(name, asked)
                try:
                    self.replies.append(await self.backend.exchange(sent))
                except (RequestTooLong, LimitRejected):
                    if self._room.shrink(asked, sent):
                        continue
                    raise
                if (reply := self._room.observe(name, asked, self.replies[-1])).status != "starved":
                    return reply

        async def answered() -> Reply:
            if not (reply := await attempt()).is_answer:
                raise (RetryableError if reply.status == "aborted" else RequestFailed)(str(reply.error))
            return reply

        reply = await retry(answered, lambda errors: len(errors) == _TRIES, FIRST_BACKOFF)
        self._brief = self._brief or (request if reply.status == "ok" else None)
        return reply

    def _first_failure(self, error: Exception) -> Finding:
        if isinstance(error, KeyRejected):
            advice = "Name the key's variable in api_key_env, and put any other header it needs in extra_headers."
            return Finding("key", "failed", str(error), advice)
        if isinstance(error, UnknownModel):
            return Finding("model", "failed", str(error), self._choice_of_models())
        unreachable = isinstance(error, RetryableError) and error.kind == "unreachable"
        return Finding("server", "failed", str(error), "Start it, or check --base-url." * unreachable)

    def _choice_of_models(self) -> str:
        names = [str(each.get("id")) for each in self._listed]
        more = f" and {len(names) - _MODELS_SHOWN:,} more" * (len(names) > _MODELS_SHOWN)
        return f"Set model to one that it lists: {', '.join(names[:_MODELS_SHOWN])}{more}." if names else ""

    def _model(self) -> Finding:
        model, names = self._writer.model, [each.get("id") for each in self._listed]
        if names and model not in names and f"{model}:latest" not in names:
            found = f"the server answers to {model} but does not list it, so another model may be writing"
            return Finding("model", "warning", found, self._choice_of_models())
        return Finding("model", "ok", f"{model} is served")

    def _usage(self, first: Reply) -> Finding:
        if not first.prompt_tokens or not first.completion_tokens:
            advice = "Expect no token counts or costs in the tables. max_cost counts each request at its most."
            return Finding("usage counts", "warning", "the server does not count tokens", advice)
        found = f"{first.prompt_tokens:,} tokens in and {first.completion_tokens:,} out for a short request"
        return Finding("usage counts", "ok", found)

    async def _reasoning(self, first: Reply, name: str) -> Finding:
        advice = f"Set reasoning_tokens = {DEFAULT_ROOM}."
        # No token is shorter than a byte, so any count far above the text's length is of hidden tokens.
        hidden = (first.completion_tokens or 0) > 2 * len(first.text.encode()) + _LIMIT // 2
        if first.status == "truncated" and not without_thoughts(first.text):
            return Finding(name, "failed", str(first.error), "Raise reasoning_tokens, or leave it unset.")
        if not has_reasoned(first) and not hidden:
            # If the chat template opens the thoughts, only their end marks them, and a short limit comes before it.
            longer = Request(_copying(as_json=False), _LONGER_LIMIT, 0)
            if first.status == "truncated" and has_reasoned(await self._ask(longer)):
                found = "the model reasons in its text without an opening tag, so a run may take thoughts for a passage"
                return Finding(name, "warning", found, advice)
            return Finding(name, "ok", "none seen")
        if self._writer.reasoning_tokens is not None or (has_reasoned(first) and not self._writer.batch_api):
            return Finding(name, "ok", f"the model reasons, and gets {self._room.tokens:,} more tokens for it")
        found = "the model reasons, and a run may pay for cut-off replies before it gives more room"
        return Finding(name, "warning", found, advice)

    async def _structured(self, name: str) -> Finding:
        if not self._writer.structured:
            return Finding(name, "ok", "not asked for, since structured = false")
        greeting, unguided = [turn("user", "Say hello.")], "Set structured = false, and use a model that writes JSON."
        reply = await self._ask(Request(greeting, _LIMIT, 0, _object(word={"type": "string", "enum": [_PASSWORD]})))
        if "response_format" in self.backend.dialect.dropped:
            return Finding(name, "warning", "the server rejects a JSON Schema", unguided)
        if _field(reply, "word") != _PASSWORD:
            return Finding(name, "warning", "the server takes a JSON Schema and ignores it", unguided)
        if self._writer.mode != "draft":
            return Finding(name, "ok", "the server obeys a schema")
        # With room for reasoning, the model could go on to write a whole story.
        self.replies.append(await self.backend.exchange(Request(greeting, _LIMIT // 3, 0, self._schema)))
        if "response_format" in self.backend.dialect.dropped:
            return Finding(name, "warning", "the server obeys a small schema, and rejects the draft's", unguided)
        return Finding(name, "ok", "the server obeys a schema, and takes the draft's")

    async def _escapes(self, name: str) -> Finding:
        """The same request without the schema tells a grammar's fault from the model's."""
        if not self._writer.structured or "response_format" in self.backend.dialect.dropped:
            return Finding(name, "ok", "no schema is sent, so nothing forbids them")
        request = Request(_copying(as_json=True), _LIMIT, 0, _object(text={"type": "string"}))
        if _has_escapes(await self._ask(request)):
            return Finding(name, "ok", "both come through under a schema")
        if _has_escapes(await self._ask(replace(request, schema=None))):
            found = "the model writes them, but not under a schema"
            return Finding(name, "warning", found, "Set structured = false, or give the server another grammar engine.")
        return Finding(name, "unknown", "the model did not copy them, with or without a schema")

    async def _context(self, name: str) -> Finding:
        length, drops = await self._stated_context(), self.replies[0].from_ollama
        found = f"{length or 0:,} tokens, as the server states"
        needed = _WHOLE_STORY_CONTEXT if self._whole_story else _SHORT_CONTEXT
        where = "OLLAMA_CONTEXT_LENGTH" if drops else "the server's context length"
        advice = f"Raise {where} to {needed:,} or more" + ", or use a mode with short requests" * self._whole_story
        if length is None:
            request = Request([turn("user", f"{_LONG_PROMPT}\nSay hello.")], _LIMIT // 3, 0)
            try:
                counted = (await self._ask(request)).prompt_tokens
            except RequestTooLong as error:
                found = f"a prompt of {request.fewest_prompt_tokens:,} words is rejected ({error})"
                return Finding(name, "warning", found, f"{advice}.")
            if not counted:
                return Finding(name, "unknown", "the server neither states it nor counts tokens", "Set context_tokens.")
            if counted >= request.fewest_prompt_tokens:
                found = f"at least {counted:,} tokens; the server does not state it"
                if max(counted, self._writer.context_tokens or 0) >= needed:
                    return Finding(name, "ok", found)
                return Finding(name, "unknown", found, f"Check that it is {needed:,} or more, and set context_tokens.")
            found = f"the server read {counted:,} tokens of a longer prompt, and dropped the rest in silence"
            return Finding(
                name, "failed" if counted < needed else "warning", found, f"{advice}, and set context_tokens."
            )
        self._context_tokens = length
        if length < needed:
            found += "; it drops the beginning of anything longer" * drops
            return Finding(name, "warning", found, f"{advice}.")
        if self._writer.context_tokens not in (None, length):
            return Finding(name, "warning", found, f"Set context_tokens = {length}.")
        return Finding(name, "ok", found)

    async def _stated_context(self) -> int | None:
        client, model = self.backend.client, self._writer.model
        if self.replies[0].from_ollama:
            return await ollama_context(client, model)
        own = next((each for each in self._listed if each.get("id") == model), None)
        listed = length_in(own, "max_model_len", "context_length", "context_window")
        return listed or length_in((await get_json(client, "/props")).get("default_generation_settings"), "n_ctx")

    async def _limit(self, name: str) -> Finding:
        wanted = limit = self._writer.max_tokens if self._whole_story else self._writer.passage_tokens
        if self._brief is None:
            return Finding(name, "unknown", "not tried, since the model ended no reply by itself")
        while True:
            try:
                await self._ask(replace(self._brief, max_tokens=limit))
                break
            except (RequestTooLong, LimitRejected):
                if (limit := limit // 2) < _LIMIT:
                    raise
        if limit == wanted:
            return Finding(name, "ok", f"a limit of {wanted:,} tokens is accepted")
        if self._context_tokens and self._context_tokens > _DRAFT_PROMPT_TOKENS:
            limit = min(limit, self._context_tokens - _DRAFT_PROMPT_TOKENS)
        setting = "max_tokens" if self._whole_story else "passage_tokens"
        return Finding(name, "failed", f"a limit of {wanted:,} tokens is rejected", f"Set {setting} = {limit}.")


def _copying(*, as_json: bool) -> Messages:
    messages = [turn("system", "Repeat the user's message exactly.")]
    for passage in _PASSAGES:
        text = json.dumps({"text": passage}) if as_json else passage
        messages += [turn("user", text), turn("assistant", text)]
    return messages[:-1]


def _object(**fields: Any) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _field(reply: Reply, name: str) -> str:
    try:
        return str(json.loads(without_thoughts(reply.text).strip("`").removeprefix("json"))[name])
    except (ValueError, KeyError, TypeError):
        return ""


def _has_escapes(reply: Reply) -> bool:
    return {'"', "\n"} <= set(_field(reply, "text"))
