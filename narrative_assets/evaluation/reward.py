"""Our prompts and our reward, in the form that reinforcement learning libraries take."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config, ConfigSpace, brief_of
from narrative_assets.generation.prompts import messages_for
from narrative_assets.quality.brief import Brief
from narrative_assets.quality.verdict import Verdict, judge
from narrative_assets.settings import Rubric, SpaceSettings

Completion = str | Sequence[Mapping[str, Any]]


def training_prompts(
    num_examples: int = 1000,
    *,
    min_characters: int = 2,
    max_characters: int = 5,
    min_encounters: int = 10,
    max_encounters: int = 30,
    seed: int = 42,
) -> list[dict[str, Any]]:
    """Rows for `datasets.Dataset.from_list`: a chat in `prompt`, and in `brief` what its answer is judged against."""
    if num_examples < 1:
        raise NarrativeError(f"num_examples is {num_examples}; it must be at least 1")
    space = ConfigSpace(SpaceSettings(min_characters, max_characters, min_encounters, max_encounters))
    return [prompt_row(space.config(seed, number)) for number in range(num_examples)]


def training_reward(
    completions: Sequence[Completion], brief: Sequence[Mapping[str, Any]] | None = None, **_: Any
) -> list[float]:
    """A reward function for TRL: from 0 to 6 for each completion, which is a text or a list of messages."""
    return [verdict.reward for verdict in verdicts(completions, brief)]


def prompt_row(config: Config) -> dict[str, Any]:
    return {"prompt": messages_for(config), "brief": msgspec.json.decode(msgspec.json.encode(brief_of(config)))}


def verdicts(
    completions: Sequence[Completion], briefs: Sequence[Mapping[str, Any]] | None, rubric: Rubric | None = None
) -> list[Verdict]:
    asked = [Brief()] * len(completions) if briefs is None else msgspec.convert(list(briefs), list[Brief])
    return [judge(_text(each), brief, rubric) for each, brief in zip(completions, asked, strict=True)]


def _text(completion: Completion) -> str | None:
    return completion if isinstance(completion, str) else completion[-1].get("content") if completion else None
