"""A store that an earlier release wrote opens whole. Never write these fixtures again."""

import shutil

import polars as pl

import narrative_assets as na
from narrative_assets.store.lookup import stored_world
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import world_id
from tests import stories as s


def test_a_version_1_store_opens_whole_and_can_be_topped_up(narrative):
    old = s.DATA / "store-v1"
    shutil.copytree(old, narrative.home)
    for table in (old / "tables").iterdir():
        rows = pl.read_parquet(table / "*.parquet")
        columns = ", ".join(f'"{column}"' for column in rows.columns)
        assert len(narrative.rows(f"SELECT {columns} FROM {table.name}")) == rows.height, table.name
    before = narrative.rows("SELECT world_id FROM worlds WHERE playable")
    assert len(before) == 3
    for (name,) in before:
        world = stored_world(TableStore.open(narrative.home), name)
        assert (world_id(world), na.Game(world).stopped) == (name, None)

    narrative("run", "--worlds", 3)
    after = narrative.rows("SELECT world_id FROM worlds WHERE playable")
    assert (set(before) < set(after), len(after)) == (True, 4)
    assert narrative.json("search", "--like", before[0][0])[0]["world_id"] == before[0][0]
