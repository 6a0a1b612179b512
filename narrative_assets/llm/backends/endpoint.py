"""Where requests go, and which key, if any, goes with them."""

import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from narrative_assets.errors import NarrativeError
from narrative_assets.settings import WriterSettings, origin

if TYPE_CHECKING:
    import openai

OPENAI_URL = "https://api.openai.com/v1"
_OPENAI_KEY = "OPENAI_API_KEY"
_OWN_KEYS = {origin(OPENAI_URL): _OPENAI_KEY, origin("https://api.anthropic.com"): "ANTHROPIC_API_KEY"}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PLAIN_HEADERS = re.compile(r"host|accept.*|connection|content-.*|transfer-encoding|user-agent|x-stainless-raw.*")


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_variable: str
    key: str = field(repr=False)

    @property
    def is_openai(self) -> bool:
        return origin(self.url) == origin(OPENAI_URL)

    def redact(self, text: str) -> str:
        """Some servers repeat the key in their errors, whole or with its middle starred out."""
        return re.sub(r"\S*\*{4,}\S*", "[key]", text.replace(self.key, "[key]") if self.key else text)


def base_url(writer: WriterSettings) -> str:
    return (writer.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")


def endpoint_for(writer: WriterSettings) -> Endpoint:
    """A provider's variable goes to that provider alone. Any other server gets the one that the user names, or none."""
    url = base_url(writer)
    try:
        provider = _OWN_KEYS.get(origin(url), "")
    except ValueError as error:
        raise NarrativeError(f"Bad OPENAI_BASE_URL: {error}.") from None
    variable = writer.api_key_env or provider
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not key:
        # A key that was given in place of its variable's name must not be printed.
        named = variable if variable == provider else "the variable that api_key_env names"
        raise NarrativeError(f"Set {named} to the key for {url}, or name another server with --base-url.")
    if not re.fullmatch(r"[!-~]*", key):
        raise NarrativeError(f"{variable} holds spaces or other characters that no key has.")
    return Endpoint(url, variable, key)


def client_for(endpoint: Endpoint, timeout: float) -> "openai.AsyncOpenAI":
    """It neither retries, since every try must pass the budget, nor follows a redirect to another host."""
    import httpx
    import openai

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
        event_hooks={"request": [] if endpoint.key_variable == _OPENAI_KEY else [without_openai_headers]},
    )
    return openai.AsyncOpenAI(
        base_url=endpoint.url,
        api_key=endpoint.key or "none",
        max_retries=0,
        timeout=httpx.Timeout(timeout, connect=min(timeout, 15)),
        http_client=http,
    )
