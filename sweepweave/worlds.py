"""Where the questions and the games of a taskset come from: a store, or the procedural writer."""

from collections.abc import Iterator
from pathlib import Path

import verifiers.v1 as vf
from pydantic import Field

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.sampled_worlds import SampledWorld, fresh_worlds, stored_worlds
from narrative_assets.store.table_store import TableStore


class WorldsConfig(vf.TasksetConfig):
    """The number of tasks, and their worlds: those of the store in `home`, or else new ones from the seed."""

    num_examples: int = Field(200, ge=1)
    home: Path | None = None
    split: str | None = None
    where: str | None = None
    seed: int = 42


def worlds_of(config: WorldsConfig) -> Iterator[SampledWorld]:
    """Give a taskset's worlds, in order."""
    if config.home is not None:
        return stored_worlds(TableStore.open(config.home.expanduser()), config.split, config.where)
    if config.split or config.where:
        raise NarrativeError("`split` and `where` choose among a store's worlds. Name the store in `home`.")
    return fresh_worlds(config.seed)
