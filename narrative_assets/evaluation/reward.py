"""Our prompts and our reward, in the form that reinforcement learning libraries take."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config, ConfigSpace, brief_of
from narrative_assets.generation.prompts import messages_for
from narrative_assets.quality.brief import Brief
from narrative_assets.quality.verdict import Verdict, judge
from narrative_assets.settings import Reader, Rubric, SpaceSettings

Completion = str | Sequence[Mapping[str, Any]]
Briefs = Sequence[Brief | Mapping[str, Any] | None]


def training_prompts(
    num_examples: int = 1000,
    *,
    min_characters: int = 2,
    max_characters: int = 5,
    min_encounters: int = 10,
    max_encounters: int = 30,
    seed: int = 42,
) -> list[dict[str, Any]]:
    """Make rows for `datasets.Dataset.from_list`: a chat in `prompt`, and the `brief` that judges its answer."""
    if num_examples < 1:
        raise NarrativeError(f"num_examples is {num_examples}; it must be at least 1")
    space = ConfigSpace(SpaceSettings(min_characters, max_characters, min_encounters, max_encounters))
    return [prompt_row(space.config(seed, number)) for number in range(num_examples)]


def training_reward(
    completions: Sequence[Completion], brief: Briefs | None = None, *, reader: Reader | None = None, **_: Any
) -> list[float]:
    """Score each completion, a text or a list of messages, from 0 to 6. This is a reward function for TRL.

    For the judge's embedding model, give TRL `functools.partial(training_reward, reader="embeddings")`.
    """
    return [verdict.reward for verdict in verdicts(completions, brief, Rubric(reader=reader or "none"))]


def prompt_row(config: Config) -> dict[str, Any]:
    """Make the dataset row for a config."""
    return {"prompt": messages_for(config), "brief": msgspec.json.decode(msgspec.json.encode(brief_of(config)))}


def verdicts(completions: Sequence[Completion], briefs: Briefs | None, rubric: Rubric | None = None) -> list[Verdict]:
    """Judge each completion against its brief. A brief or a field that is None takes the default."""
    if isinstance(completions, str) or isinstance(briefs, Mapping | Brief):
        raise NarrativeError("Give a list of completions, and in `brief` a list with one entry for each.")
    briefs = [None] * len(completions) if briefs is None else briefs
    if len(briefs) != len(completions):
        raise NarrativeError(f"`brief` has length {len(briefs)} and `completions` {len(completions)}; they must match.")
    return [judge(_text(each), _brief(brief), rubric) for each, brief in zip(completions, briefs, strict=True)]


def _brief(given: Brief | Mapping[str, Any] | None) -> Brief:
    # `datasets` gives every row the keys of all rows, with None where a row had none.
    fields = {key: value for key, value in given.items() if value is not None} if isinstance(given, Mapping) else given
    try:
        return msgspec.convert(fields or {}, Brief)
    except msgspec.ValidationError as error:
        raise NarrativeError(f"A brief is wrong: {error}.") from None


def _text(completion: Completion) -> str | None:
    content = completion if isinstance(completion, str) else completion[-1].get("content") if completion else None
    if content is None or isinstance(content, str):
        return content
    parts = ({"text": part} if isinstance(part, str) else part for part in content)
    return "".join(part.get("text") or "" for part in parts if part.get("type") in (None, "text", "output_text"))
