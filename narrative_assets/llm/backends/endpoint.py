"""Where requests go, and which key and headers, if any, go with them."""

import os
import re
from dataclasses import dataclass, field

from narrative_assets.errors import NarrativeError
from narrative_assets.settings import WriterSettings, origin

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_KEY = "OPENAI_API_KEY"
_OWN_KEYS = {origin(OPENAI_URL): OPENAI_KEY, origin("https://api.anthropic.com"): "ANTHROPIC_API_KEY"}
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# A header's value that is shorter than this is no secret, and would match ordinary words in a message.
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Endpoint:
    """A server's base URL, with its key, the variable that the key came from, and the user's own headers."""

    url: str
    key_variable: str
    key: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def redact(self, text: str) -> str:
        """Remove the key and other secrets, which some servers repeat in their errors, whole or starred out."""
        for secret in sorted(filter(None, (self.key, *self.secrets)), key=len, reverse=True):
            text = text.replace(secret, "[key]")
        return re.sub(r"\S*\*{4,}\S*", "[key]", text)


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
    headers = {name.lower(): _header_value(name, value) for name, value in writer.extra_headers.items()}
    filled = [os.environ[name].strip() for value in writer.extra_headers.values() for name in _VARIABLE.findall(value)]
    written = [part for value in headers.values() for part in value.split() if len(part) >= _SHORTEST_SECRET]
    return Endpoint(url, variable, key, headers, (*filled, *written))


def _header_value(header: str, template: str) -> str:
    """Fill in each ${VARIABLE} from the environment."""

    def fill(found: re.Match[str]) -> str:
        if value := os.environ.get(found[1], "").strip():
            return value
        raise NarrativeError(f"Set {found[1]}, which the header {header} in extra_headers needs.")

    value = _VARIABLE.sub(fill, template).strip()
    if not re.fullmatch(r"[ -~]*", value):
        raise NarrativeError(f"The header {header} in extra_headers holds a line break or a character outside ASCII.")
    return value
