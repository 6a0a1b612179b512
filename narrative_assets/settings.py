"""What narrative.toml holds, and how it is read."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple

from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.decoding import decode_text, read_file
from narrative_assets.storyworld.diagnostics import StoryworldError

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


class SpaceSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[configs]` table of narrative.toml. Ranges include both ends."""

    min_characters: int = 2
    max_characters: int = 5
    min_encounters: int = 10
    max_encounters: int = 30
    min_spools: int = 2
    max_spools: int = 4
    min_endings: int = 2
    max_endings: int = 5
    min_axes: int = 2
    max_axes: int = 4
    catalogue: str = ""


Weight = Annotated[float, Meta(ge=0, le=1000)]


class Weights(Struct, frozen=True, forbid_unknown_fields=True):
    valid_json: Weight = 1.0
    schema_valid: Weight = 2.0
    structural_completeness: Weight = 1.0
    effect_diversity: Weight = 0.5
    secret_paths: Weight = 0.5
    multiple_endings: Weight = 0.5
    prose: Weight = 0.5

    @property
    def total(self) -> float:
        return float(sum(astuple(self)))


SCORE_NAMES: tuple[str, ...] = Weights.__struct_fields__


class Rubric(Struct, frozen=True, forbid_unknown_fields=True):
    """A world is accepted if it passes every gate and its reward is at least `threshold`."""

    threshold: Annotated[float, Meta(ge=0)] = 5.0
    weights: Weights = Weights()

    def __post_init__(self) -> None:
        if self.threshold > self.weights.total:
            raise ValueError(
                f"no world can reach the threshold {self.threshold}: the weights sum to {self.weights.total}"
            )


IMPORTED = "imported"


class ScheduleSettings(Struct, frozen=True, forbid_unknown_fields=True):
    batches_per_day: Annotated[int, Meta(ge=1)] = 1
    target_worlds: Annotated[int, Meta(ge=0)] = 0  # 0: until every batch is full


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """`seed`, `batch_size` and `configs` are fixed once the store holds a config."""

    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    batch_size: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    batches: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    sampled_plays: Annotated[int, Meta(ge=0, le=1000)] = 3
    workers: Annotated[int, Meta(ge=0)] = 0  # 0: one for each core
    configs: SpaceSettings = SpaceSettings()
    writer: WriterSettings = WriterSettings()
    rubric: Rubric = Rubric()
    schedule: ScheduleSettings = ScheduleSettings()

    def batch_names(self) -> list[str]:
        return [f"{number:04}" for number in range(self.batches)]


def read_settings(path: Path) -> Settings:
    """The defaults if there is no such file."""
    return parse_settings(toml_text(path), path) if path.exists() else Settings()


def toml_text(path: Path) -> str:
    try:
        return decode_text(read_file(path))
    except StoryworldError as error:
        raise NarrativeError(f"{path}: {error.diagnostics[0].message}.") from None


def parse_settings(text: str, path: Path) -> Settings:
    try:
        return msgspec.convert(tomllib.loads(text), Settings)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise NarrativeError(f"Bad setting for {path}: {str(error).replace('`$.', '`')}.") from None
