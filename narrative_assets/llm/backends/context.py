"""A server's context length: what it says of it, and the signs that it dropped part of a prompt to stay within it."""

from typing import Any

import httpx
import openai

from narrative_assets.llm.types import Reply, Request

OLLAMA_DEFAULT = 4096
# A prompt that was cut to fit has about this many tokens, or a multiple.
_STEP, _SLACK = 1024, 8
_TIMEOUT = 15


async def get_json(client: openai.AsyncOpenAI, path: str) -> dict[str, Any]:
    """Get an object that only some servers offer, or an empty one. A path that begins with / lies outside /v1."""
    base = str(client.base_url).rstrip("/")
    url = base.removesuffix("/v1") + path if path.startswith("/") else f"{base}/{path}"
    try:
        found = (await client.get(url, cast_to=httpx.Response, options={"timeout": _TIMEOUT})).json()
    except (openai.APIError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def entries(listing: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """Give the objects in a list of a server's, whatever else it may hold."""
    listed = listing.get(key)
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def length_in(described: object, *keys: str) -> int | None:
    """Give the first of these fields that holds a length."""
    values = (described.get(key) for key in keys) if isinstance(described, dict) else ()
    return next((value for value in values if isinstance(value, int) and value > 0), None)


async def ollama_context(client: openai.AsyncOpenAI, model: str) -> int | None:
    """Ask Ollama for the context length with which it has loaded a model."""
    loaded = entries(await get_json(client, "/api/ps"), "models")
    own = next((each for each in loaded if each.get("name") in (model, f"{model}:latest")), None)
    return length_in(own, "context_length")


def overflow(request: Request, reply: Reply, context: int | None) -> str | None:
    """Say why the model cannot have seen the whole prompt while it wrote this reply, if that is so."""
    counted = reply.prompt_tokens or 0
    is_short = counted < request.fewest_prompt_tokens
    needed = (request.likely_prompt_tokens if is_short else counted) + (reply.completion_tokens or 0)
    remedy = "raise OLLAMA_CONTEXT_LENGTH" if reply.from_ollama else "raise the server's context length"
    if context and needed > context + _SLACK:
        return (
            f"prompt and reply take about {needed:,} tokens, so the server dropped the beginning to fit its context of "
            f"{context:,}; {remedy}, or correct context_tokens"
        )
    # A low count alone proves nothing: some servers leave out what they had cached.
    if is_short and counted > _SLACK and (counted + _SLACK) % _STEP <= 2 * _SLACK:
        asked = request.likely_prompt_tokens
        return f"the server read {counted:,} of the prompt's {asked:,} or so tokens, and dropped the rest; {remedy}"
    return None
