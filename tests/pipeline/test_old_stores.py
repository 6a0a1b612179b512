"""A store that an earlier release wrote opens whole. Never write these fixtures again."""

import re
import shutil

import polars as pl
import pytest

import narrative_assets as na
from narrative_assets.llm.backends.openai import OpenAIBackend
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
    for table in ("options", "reactions", "choice_outcomes"):
        assert set(narrative.rows(f"SELECT world_id FROM {table}")) == set(after), table
    assert narrative.json("search", "--like", before[0][0])[0]["world_id"] == before[0][0]


@pytest.mark.parametrize(("mode", "worlds"), [("draft", 3), ("raw", 1), ("prose", 1)])
def test_a_version_1_store_with_paid_replies_asks_for_nothing_again(home, monkeypatch, mode, worlds):
    async def refuse(*_):
        raise AssertionError("a reply was asked for again")

    monkeypatch.setattr(OpenAIBackend, "complete", refuse)
    shutil.unpack_archive(s.DATA / "store-v1-paid.zip", home)
    store = na.Store.open(home)
    before = [store.sql(f"FROM {table}").rows() for table in ("generations", "requests")]
    # The address is part of each reply's key. Nothing is sent to it.
    # The first build judges the replies again. A repair of those that it now rejects would be bought by the second.
    for _ in range(2):
        store.build(worlds, writer="openai", model="m", base_url="http://127.0.0.1:48613/v1", mode=mode)
        assert [store.sql(f"FROM {table}").rows() for table in ("generations", "requests")] == before


@pytest.mark.parametrize(("rubric", "any_changed"), [("", False), ("[rubric]\nthreshold = 5.99\n", True)])
def test_an_older_store_is_judged_again_and_loses_no_row_or_split(narrative, rubric, any_changed):
    shutil.copytree(s.DATA / "store-v1", narrative.home)
    settings = narrative.home / "narrative.toml"
    settings.write_text(settings.read_text().replace("[rubric]\n", "") + rubric)
    queries = [f"SELECT world_id FROM {table}" for table in ("worlds", "origins", "documents")]
    queries += ["SELECT generation_id, reply FROM generations", "SELECT world_id, split FROM splits"]
    verdicts = "SELECT world_id, accepted, reward FROM worlds"
    rows, old = [set(narrative.rows(query)) for query in queries], narrative.rows(verdicts)

    said = narrative("run", "--worlds", 2).stderr
    new = {name: verdict for name, *verdict in narrative.rows(verdicts)}
    changed = [int(count) for count in re.findall(r"(\d+) verdicts? changed", said)]
    assert (len(changed), sum(changed)) == (2, sum(accepted != new[name][0] for name, accepted, _ in old))
    assert (sum(changed) > 0, any(reward != new[name][1] for name, _, reward in old)) == (any_changed, True)
    assert [before - set(narrative.rows(query)) for before, query in zip(rows, queries, strict=True)] == [set()] * 5
    assert "changed" not in narrative("run", "--worlds", 2).stderr
