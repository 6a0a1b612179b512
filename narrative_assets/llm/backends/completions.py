"""Reads a chat completion as servers really write it. Only a reply that is known to be whole is `ok`."""

import json
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from narrative_assets.llm.types import Reply, truncation_message

_ENDED = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")
_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = ("content_filter", "refusal", "safety", "prohibited_content")
# Servers count a few tokens more or fewer than they were allowed.
_SLACK = 8
_MOST_TOKENS = 2**31


class _Part(Struct):
    type: str = "text"
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None


class _Choice(Struct):
    message: _Message | None = None
    finish_reason: str | UnsetType | None = UNSET
    error: Any = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: Any = None
    error: Any = None
    system_fingerprint: Any = None


def read_completion(text: str, max_tokens: int) -> Reply | None:
    """Read the body of a successful response, or give None if it is no chat completion."""
    try:
        # A reply that was cut inside a character can end in half a surrogate pair, which no file can hold.
        whole = json.dumps(json.loads(text, parse_constant=str), ensure_ascii=False).encode(errors="replace")
        completion = msgspec.json.decode(whole, type=_Completion)
        choice = completion.choices[0]
    except (ValueError, IndexError, RecursionError, msgspec.MsgspecError):
        return None
    message = choice.message or _Message()
    parts = [_Part(text=message.content)] if isinstance(message.content, str) else message.content or []
    thoughts = message.reasoning_content or message.reasoning
    reply = _counted(Reply("ok", "".join(p.text for p in parts if p.type == "text"), max_tokens), completion.usage)
    reply = replace(
        reply,
        reasoned=reply.reasoned or bool(thoughts) or any(part.type in ("thinking", "reasoning") for part in parts),
        from_ollama=completion.system_fingerprint == "fp_ollama",
    )
    finish = choice.finish_reason
    if finish is UNSET:  # The server never says why a reply ends.
        finish = "length" if reply.completion_tokens == max_tokens else "stop"
    finish = finish and finish.lower()

    if message.refusal or finish in _FILTERED:
        reason = message.refusal or "the server's content filter stopped the reply"
        return replace(reply, status="refused", error=reason)
    if fault := choice.error or completion.error:
        said = fault.get("message", fault) if isinstance(fault, dict) else fault
        return replace(reply, status="aborted", error=f"the server failed during the reply: {said}")
    if finish in _CUT_OFF:
        return _cut_off(reply)
    if finish not in _ENDED:
        return replace(reply, status="aborted", error=f"the reply ended with finish_reason {json.dumps(finish)}")
    return reply if reply.text.strip() else _without_text(reply, message, thoughts)


def _counted(reply: Reply, usage: object) -> Reply:
    """Add the counts. Some servers bill reasoning that they leave out of `completion_tokens`."""
    prompt, written, total = (_count(usage, f"{name}_tokens") for name in ("prompt", "completion", "total"))
    reasoning = _count(usage, "completion_tokens_details", "reasoning_tokens") or 0
    if written is not None:
        left_out = reasoning * (reasoning > written) if total is None or prompt is None else total - prompt - written
        written, reasoning = written + max(left_out, 0), max(reasoning, left_out * (left_out > _SLACK))
    cached = min(_count(usage, "prompt_tokens_details", "cached_tokens") or 0, prompt or 0)
    return replace(reply, prompt_tokens=prompt, completion_tokens=written, cached_tokens=cached, reasoned=reasoning > 0)


def _count(value: object, *path: str) -> int | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return round(value) if isinstance(value, int | float) and 0 <= value < _MOST_TOKENS else None


def _cut_off(reply: Reply) -> Reply:
    """Tell our limit from the server's. No setting of ours lifts the server's, so such a reply must not be final."""
    written = reply.completion_tokens
    if not written or written >= reply.max_tokens - _SLACK:
        return replace(reply, status="truncated", error=truncation_message(reply.max_tokens))
    error = (
        f"the server cut the reply off after {written:,} of the {reply.max_tokens:,} tokens allowed, "
        f"{written + (reply.prompt_tokens or 0):,} with the prompt; raise its context length or its own limit on output"
    )
    return replace(reply, status="failed", error=error)


def _without_text(reply: Reply, message: _Message, thoughts: object) -> Reply:
    """Judge a reply that ended well and says nothing."""
    if thoughts:
        # Held to a schema from its first token, a model never closes its thoughts, and its answer is filed as them.
        if isinstance(thoughts, str) and _is_object(thoughts):
            return replace(reply, text=thoughts)
        error = "the reply is all in the reasoning field; check the server's reasoning parser, or turn thinking off"
        return replace(reply, status="failed", error=error)
    # A small model may well end at once, and the same seed would only make it do so again.
    if reply.text or (message.content == "" and 0 < (reply.completion_tokens or 0) <= _SLACK):
        return reply
    return replace(reply, status="aborted", error="the reply has no content")


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
