"""Where requests go, and which key, if any, goes with them."""

import os
import re
from dataclasses import dataclass, field

from narrative_assets.errors import NarrativeError
from narrative_assets.settings import WriterSettings, origin

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_KEY = "OPENAI_API_KEY"
_OWN_KEYS = {origin(OPENAI_URL): OPENAI_KEY, origin("https://api.anthropic.com"): "ANTHROPIC_API_KEY"}


@dataclass(frozen=True)
class Endpoint:
    """A server's base URL, with its key and the variable that the key came from."""

    url: str
    key_variable: str
    key: str = field(repr=False)

    def redact(self, text: str) -> str:
        """Remove the key, which some servers repeat in their errors, whole or with its middle starred out."""
        return re.sub(r"\S*\*{4,}\S*", "[key]", text.replace(self.key, "[key]") if self.key else text)


def base_url(writer: WriterSettings) -> str:
    """Return the server's address: from the settings, else from the environment, else OpenAI's."""
    return (writer.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")


def endpoint_for(writer: WriterSettings) -> Endpoint:
    """Choose the key. A provider's goes to that provider alone; another server gets the one the user names, or none."""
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
