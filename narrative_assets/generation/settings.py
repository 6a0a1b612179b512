"""The `[writer]` table of narrative.toml, and the flags that override it for one run."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from narrative_assets.errors import NarrativeError

_Name = Literal["procedural", "openai", "local"]
_Mode = Literal["draft", "prose", "raw"]
_Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
_Money = Annotated[float, Meta(ge=0, le=1e12)]

_ONLY_OPENAI = ("base_url", "api_key_env", "batch_api")
# These are set by the writer itself: overriding them would break the reading of replies, or the cap on spending.
_RESERVED = {"model", "messages", "n", "stream", "max_tokens", "max_completion_tokens"}


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """For a million tokens, in any one currency."""

    input: _Money
    output: _Money

    def of(self, prompt_tokens: float, completion_tokens: float) -> float:
        return (prompt_tokens * self.input + completion_tokens * self.output) / 1e6


class WriterSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """docs/models.md describes each."""

    name: _Name = "procedural"
    model: str = ""
    mode: _Mode = "draft"
    base_url: str = ""
    api_key_env: Annotated[str, Meta(pattern="^([A-Z_][A-Z0-9_]*)?$")] = ""
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    max_tokens: _Positive = 16_000
    passage_tokens: Annotated[int, Meta(ge=16, le=2**31 - 1)] = 200
    repairs: Annotated[int, Meta(ge=0, le=10)] = 2
    structured: bool = True
    examples: Annotated[int, Meta(ge=0, le=10)] = 0
    inject: tuple[str, ...] = ()
    concurrency: Annotated[int, Meta(ge=1, le=1024)] = 8
    requests_per_minute: _Positive | None = None
    tokens_per_minute: _Positive | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 5
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 600.0
    batch_api: bool = False
    max_cost: _Money | None = None
    prices: dict[str, Price] = {}
    extra_body: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.base_url:
            origin(self.base_url)
        if reserved := _RESERVED.intersection(self.extra_body):
            raise ValueError(f"extra_body may not set {', '.join(sorted(reserved))}")

    @property
    def reply_limit(self) -> int:
        return self.passage_tokens if self.mode == "prose" else self.max_tokens

    @property
    def price(self) -> Price | None:
        """The model's list price. A local model is free unless it is given one."""
        return self.prices.get(self.model, Price(0.0, 0.0) if self.name == "local" else None)


def origin(url: str) -> tuple[str, str, int]:
    """Scheme, host and port. The error does not repeat the URL, which may hold a secret."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("the base URL must look like http://127.0.0.1:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("the base URL may hold no credentials or query; name the key's variable in api_key_env")
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def with_flags(default: WriterSettings, flags: Mapping[str, Any]) -> WriterSettings:
    """The settings of one run. A flag that is None was not given, and one that could have no effect is an error."""
    given = {key: value for key, value in flags.items() if value is not None}
    for key, choices in (("name", get_args(_Name)), ("mode", get_args(_Mode))):
        if given.get(key, choices[0]) not in choices:
            raise NarrativeError(f"{_flag(key)} must be {', '.join(choices[:-1])} or {choices[-1]}, not {given[key]}.")
    try:
        writer = msgspec.convert(msgspec.to_builtins(default) | given, WriterSettings)
    except msgspec.ValidationError as error:
        raise NarrativeError(f"Bad writer option: {str(error).replace('`$.', '`')}.") from None
    if writer.name == "procedural":
        if needless := [key for key in given if key != "name"]:
            raise NarrativeError(f"{_flag(needless[0])} needs a model writer. Add --writer openai or --writer local.")
        return WriterSettings()
    if not writer.model:
        raise NarrativeError(f"The {writer.name} writer needs a model. Name one with --model.")
    if writer.max_cost is not None and writer.price is None:
        raise NarrativeError(
            f"A cap on cost needs the model's prices for a million tokens. Under [writer.prices] in narrative.toml, "
            f'add "{writer.model}" = {{input = ..., output = ...}}.'
        )
    if writer.name == "local":
        if needless := [key for key in _ONLY_OPENAI if key in given]:
            raise NarrativeError(f"{_flag(needless[0])} is for --writer openai; the local writer runs in this process.")
        return msgspec.structs.replace(writer, base_url="", api_key_env="", batch_api=False, extra_body={})
    moved = len({origin(url) if url else None for url in (default.base_url, writer.base_url)}) > 1
    # The variable in narrative.toml holds the key of the server in narrative.toml, and of no other.
    return msgspec.structs.replace(writer, api_key_env="") if moved and "api_key_env" not in given else writer


def _flag(key: str) -> str:
    return "--writer" if key == "name" else "--" + key.replace("_", "-")
