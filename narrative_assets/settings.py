"""What narrative.toml holds, and how it is read."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, astuple, force_setattr

from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.codes import CODES
from narrative_assets.storyworld.diagnostics import StoryworldError
from narrative_assets.storyworld.text_files import decode_text, read_file

Reader = Literal["none", "embeddings"]
Mode = Literal["draft", "scenes", "prose", "raw"]
_Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
_Count = Annotated[int, Meta(ge=0, le=10**6)]
_Money = Annotated[float, Meta(ge=0, le=1e12)]

# These are set by the writer itself: overriding them would break the reading of replies, or the cap on spending.
_RESERVED = {"model", "messages", "n", "stream", "max_tokens", "max_completion_tokens"}
_RESERVED_HEADERS = {"host", "connection", "content-length", "content-type", "transfer-encoding"}
# Settings are copied with a store and recorded by Dagster, so they may hold no secret.
_SECRET_HEADER = re.compile(r"auth|key$|token$|secret|password|cookie", re.IGNORECASE)


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """A model's price for a million tokens, in any one currency. `cached_input` is for a prefix that it has seen."""

    input: _Money
    output: _Money
    cached_input: _Money | None = None

    def __post_init__(self) -> None:
        if (self.cached_input or 0) > self.input:
            raise ValueError("cached_input may not be more than input")

    def of(self, prompt_tokens: float, completion_tokens: float, cached_tokens: float = 0) -> float:
        """Give the cost of that many tokens. The cached ones are among the prompt's."""
        saved = 0 if self.cached_input is None else cached_tokens * (self.input - self.cached_input)
        return (prompt_tokens * self.input - saved + completion_tokens * self.output) / 1e6


class WriterSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[writer]` table. docs/models.md describes each key, and the descriptions here are the Launchpad's."""

    name: Annotated[str, Meta(description="`procedural`, `openai`, `local` or an installed writer.")] = "procedural"
    model: Annotated[str, Meta(description="The server's name for it, a Hugging Face name, or a folder.")] = ""
    mode: Annotated[Mode, Meta(description="`draft`, `scenes`, `prose` or `raw`.")] = "draft"
    base_url: Annotated[str, Meta(description="An OpenAI-compatible server.")] = ""
    api_key_env: Annotated[str, Meta(pattern="^([A-Z_][A-Z0-9_]*)?$", description="The key's variable.")] = ""
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    max_tokens: Annotated[_Positive, Meta(description="The limit on a draft or a raw file.")] = 16_000
    passage_tokens: Annotated[int, Meta(ge=16, le=2**31 - 1)] = 200
    repairs: Annotated[int, Meta(ge=0, le=10)] = 2
    structured: bool = True
    examples: Annotated[int, Meta(ge=0, le=10, description="How many accepted worlds each prompt shows.")] = 0
    inject: Annotated[tuple[str, ...], Meta(description="Text files and folders that prompts draw on.")] = ()
    concurrency: Annotated[int, Meta(ge=1, le=1024, description="Requests under way at once.")] = 8
    requests_per_minute: _Positive | None = None
    tokens_per_minute: _Positive | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 5
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 600.0
    batch_api: Annotated[bool, Meta(description="Use OpenAI's Batch API.")] = False
    max_cost: Annotated[_Money | None, Meta(description="A cap on all that this store spends.")] = None
    prices: dict[str, Price] = {}
    extra_body: dict[str, Any] = {}
    options: Annotated[dict[str, Any], Meta(description="The keywords that an installed writer is made with.")] = {}
    latest_prompt: Annotated[bool, Meta(description="Change to today's built-in prompt, and buy again.")] = False
    prompt: Annotated[str, Meta(description="A Jinja file that takes the place of the system prompt.")] = ""
    instructions: Annotated[str, Meta(description="A few sentences to add to the system prompt.")] = ""
    language: Annotated[str, Meta(description="The stories' language, such as German.")] = ""
    reasoning_tokens: Annotated[_Count | None, Meta(description="Added to each limit. Left out, as needed.")] = None
    context_tokens: Annotated[_Positive | None, Meta(description="The server's context length.")] = None
    batch_queue_tokens: Annotated[_Positive | None, Meta(description="The most prompt tokens in Batch jobs.")] = None
    extra_headers: Annotated[dict[str, str], Meta(description="Write a secret as ${VARIABLE}.")] = {}
    grammar: Annotated[bool | None, Meta(description="Hold the local writer to the grammar of drafts.")] = None

    def __post_init__(self) -> None:
        if self.base_url:
            origin(self.base_url)
        if reserved := _RESERVED.intersection(self.extra_body):
            raise ValueError(f"extra_body may not set {', '.join(sorted(reserved))}")
        for header, value in self.extra_headers.items():
            if not re.fullmatch(r"[\w.-]+", header, re.ASCII):
                raise ValueError("a name in extra_headers may have only letters, digits and hyphens")
            if header.lower() in _RESERVED_HEADERS:
                raise ValueError(f"extra_headers may not set {header}")
            if _SECRET_HEADER.search(header) and "${" not in value:
                raise ValueError(f"extra_headers must take {header} from the environment: write ${{VARIABLE}} there")

    @property
    def reply_limit(self) -> int:
        """The limit on tokens that applies in this mode, with any room for reasoning that is set."""
        answer = self.passage_tokens if self.mode in ("prose", "scenes") else self.max_tokens
        return answer + (self.reasoning_tokens or 0)

    @property
    def uses_grammar(self) -> bool:
        """Whether replies are held to the grammar of drafts, which only the local writer's `draft` mode can be."""
        return bool(self.grammar) and self.name == "local" and self.mode == "draft"

    @property
    def price(self) -> Price | None:
        """The model's list price. A local model is free unless it is given one."""
        return self.prices.get(self.model, Price(0.0, 0.0) if self.name == "local" else None)


def origin(url: str) -> tuple[str, str, int]:
    """Give a URL's scheme, host and port. The error does not repeat the URL, which may hold a secret."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("the base URL must look like http://127.0.0.1:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("the base URL may hold no credentials or query; name the key's variable in api_key_env")
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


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
    """The weight of each built-in score in the reward."""

    valid_json: Weight = 1.0
    schema_valid: Weight = 2.0
    structural_completeness: Weight = 1.0
    effect_diversity: Weight = 0.5
    secret_paths: Weight = 0.5
    multiple_endings: Weight = 0.5
    prose: Weight = 0.5

    @property
    def total(self) -> float:
        """The sum of the weights."""
        return float(sum(astuple(self)))


SCORE_NAMES: tuple[str, ...] = Weights.__struct_fields__


class Score(Struct, frozen=True, forbid_unknown_fields=True):
    """A score of the user's own: `function(world, brief)` gives a number from 0 to 1, which counts by its `weight`.

    Without a function, `name` is an entry point in the group "narrative_assets.scores". A store judges its worlds again
    when the function's code or `version` changes.
    """

    name: str
    function: Any = None
    weight: Weight = 0.0
    version: str = ""


class Gate(Struct, frozen=True, forbid_unknown_fields=True):
    """A gate of the user's own: `function(world, brief)` gives None to pass a world, or the reason to reject it.

    Without a function, `name` is an entry point in the group "narrative_assets.gates". `version` is as in Score.
    """

    name: str
    function: Any = None
    version: str = ""


class RubricError(NarrativeError, ValueError):
    """A rubric that cannot be used. As a ValueError, msgspec gives it its place in narrative.toml."""


class Rubric(Struct, frozen=True, forbid_unknown_fields=True):
    """What a verdict is measured against. A world is accepted if it passes every gate and reaches `threshold`."""

    threshold: Annotated[float, Meta(ge=0)] = 5.0
    weights: Weights = Weights()
    reader: Reader = "none"
    scores: tuple[Score, ...] = ()
    gates: tuple[Gate, ...] = ()

    def __post_init__(self) -> None:
        if self.reader not in ("none", "embeddings"):
            raise RubricError(f'the reader is "none" or "embeddings", not {self.reader!r}')
        for field, kind in (("scores", Score), ("gates", Gate)):
            force_setattr(self, field, tuple(getattr(self, field)))
            if not all(isinstance(each, kind) for each in getattr(self, field)):
                raise RubricError(f"each of `{field}` must be a {kind.__name__}")
        taken = {*SCORE_NAMES, *CODES}
        own: tuple[Score | Gate, ...] = (*self.scores, *self.gates)
        for each in own:
            if each.name in taken or not re.fullmatch(r"[\w-]+", each.name):
                raise RubricError(f"a score or gate needs a name of its own, without spaces: not {each.name!r}")
            if each.function is not None and not callable(each.function):
                raise RubricError(f"the function of {each.name} cannot be called; leave it out to name an entry point")
            taken.add(each.name)
        if not all(score.weight >= 0 for score in self.scores):
            raise RubricError("a score's weight must be 0 or more")
        if self.threshold > self.total:
            raise RubricError(f"no world can reach the threshold {self.threshold}: the weights sum to {self.total}")

    @property
    def all_weights(self) -> dict[str, float]:
        """The weight of every score by name, the user's included."""
        return asdict(self.weights) | {score.name: score.weight for score in self.scores}

    @property
    def total(self) -> float:
        """The highest possible reward."""
        return float(sum(self.all_weights.values()))


IMPORTED = "imported"


class ScheduleSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[schedule]` table."""

    batches_per_day: Annotated[int, Meta(ge=1)] = 1
    target_worlds: Annotated[int, Meta(ge=0)] = 0  # 0: until every batch is full


class SplitSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[splits]` table: the plots that are held out of train."""

    validation_plots: tuple[str, ...] = ()
    test_plots: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if both := set(self.validation_plots) & set(self.test_plots):
            raise ValueError(f"the plot {min(both)!r} is in both validation_plots and test_plots")

    @property
    def held_out(self) -> dict[str, tuple[str, ...]]:
        """The plots of each split that names any, validation first."""
        named = {"validation": self.validation_plots, "test": self.test_plots}
        return {split: plots for split, plots in named.items() if plots}


class DatasetSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[dataset]` table: what an export's card says of it. Without a `citation`, one is made from the rest."""

    name: str = ""
    license: str = ""
    version: str = ""
    authors: tuple[str, ...] = ()
    citation: str = ""


class ReviewSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[review]` table. docs/review.md describes each key. One that is None has its value in `[writer]`."""

    worlds: Annotated[_Positive, Meta(description="How many worlds are reviewed.")] = 20
    plays: Annotated[int, Meta(ge=1, le=100, description="How many plays of each.")] = 2
    where: Annotated[str, Meta(description="A condition in SQL that the worlds must meet.")] = "accepted"
    max_characters: Annotated[int, Meta(ge=1000, le=10**7, description="A longer play is shortened.")] = 6000
    temperature: Annotated[float, Meta(ge=0, le=2)] = 0.0
    max_tokens: Annotated[_Positive, Meta(description="The limit on a review.")] = 1000
    structured: bool = True
    name: Annotated[str | None, Meta(description="`openai` or `local`.")] = None
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    retries: int | None = None
    timeout: float | None = None
    batch_api: bool | None = None
    max_cost: float | None = None
    extra_body: dict[str, Any] | None = None
    reasoning_tokens: int | None = None
    context_tokens: int | None = None
    batch_queue_tokens: int | None = None
    extra_headers: dict[str, str] | None = None


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """The whole of narrative.toml. `seed`, `batch_size` and `configs` are fixed once the store holds a config."""

    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    batch_size: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    batches: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    sampled_plays: Annotated[int, Meta(ge=0, le=1000)] = 3
    workers: Annotated[int, Meta(ge=0)] = 0  # 0: one for each core
    configs: SpaceSettings = SpaceSettings()
    writer: WriterSettings = WriterSettings()
    rubric: Rubric = Rubric()
    schedule: ScheduleSettings = ScheduleSettings()
    review: ReviewSettings = ReviewSettings()
    splits: SplitSettings = SplitSettings()
    dataset: DatasetSettings = DatasetSettings()

    def batch_names(self) -> list[str]:
        """List the partitions that configs fill."""
        return [f"{number:04}" for number in range(self.batches)]


def read_settings(path: Path) -> Settings:
    """Read a narrative.toml, or give the defaults if there is no such file."""
    return parse_settings(toml_text(path), path) if path.exists() else Settings()


def toml_text(path: Path) -> str:
    """Read a TOML file as text, in whatever encoding it was saved."""
    try:
        return decode_text(read_file(path))
    except StoryworldError as error:
        raise NarrativeError(f"{path}: {error.diagnostics[0].message}.") from None


def parse_settings(text: str, path: Path) -> Settings:
    """Check the text of a narrative.toml, and name the first bad setting."""
    try:
        return msgspec.convert(tomllib.loads(text), Settings)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise NarrativeError(f"Bad setting for {path}: {str(error).replace('`$.', '`')}.") from None
