"""Accepted worlds in a seeded order, so that a larger sample holds a smaller one."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import duckdb
import polars as pl

from narrative_assets.duplicates.splits import SPLITS
from narrative_assets.errors import NarrativeError, require_one_of
from narrative_assets.generation.configs import ConfigSpace, brief_of
from narrative_assets.generation.procedural import write_draft
from narrative_assets.quality.verdict import judge
from narrative_assets.reading import load
from narrative_assets.settings import SpaceSettings
from narrative_assets.store.lookup import document_of
from narrative_assets.store.queries import CANDIDATES, sql_error
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.drafts.schema import draft_json


class SampledWorld(NamedTuple):
    """A world's id, its split if it has one, and the JSON that `load` reads."""

    world_id: str
    split: str | None
    document: bytes


def stored_worlds(store: TableStore, split: str | None = None, where: str | None = None) -> Iterator[SampledWorld]:
    """Yield the store's accepted worlds that are in a split and meet a condition in SQL, reading one at a time."""
    require_one_of("split", split or "train", SPLITS)
    query = (
        f"SELECT batch, world_id, split FROM ({CANDIDATES})"
        f" WHERE accepted AND ($1::VARCHAR IS NULL OR split = $1) AND ({where or 'true'}\n)"
        " QUALIFY row_number() OVER (PARTITION BY world_id ORDER BY batch) = 1 ORDER BY md5(world_id || $2)"
    )
    with store.connect() as connection:
        try:
            chosen = pl.DataFrame(connection.sql(query, params=[split, str(store.settings.seed)]))
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise NarrativeError(f"Cannot select the worlds: {sql_error(error)}") from error
    for batch, world_id, its_split in chosen.iter_rows():
        yield SampledWorld(world_id, its_split, document_of(store, batch, world_id))


def fresh_worlds(seed: int) -> Iterator[SampledWorld]:
    """Yield accepted worlds from the procedural writer, without end and without a store."""
    space = ConfigSpace(SpaceSettings())
    for config in (space.config(seed, number) for number in count()):
        draft = draft_json(write_draft(config, seed, space.catalogue))
        if judge(draft, brief_of(config)).accepted:
            yield SampledWorld(load(draft.encode()).id, None, draft.encode())
