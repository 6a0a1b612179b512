"""Importing, removing and merging, and a catalogue that grows."""

import json
import shutil

import duckdb
import polars as pl
import pytest

import narrative_assets as na
from narrative_assets.generation.configs import stored_configs
from narrative_assets.phase.snapshot import read_manifest
from narrative_assets.pipeline import imports
from narrative_assets.pipeline.stages import validate
from narrative_assets.pipeline.stages.configs import fill_configs
from narrative_assets.store.schema import HIDING_REMOVED
from narrative_assets.store.schema.corpus import ASSIGNED_SPLITS, SPLITS, WHOLE
from narrative_assets.store.table_store import TableStore
from tests.store.conftest import column, contents, new_store
from tests.stories import DATA, two_tellings

CISTERN = (DATA / "samples" / "cistern.json").read_text()
DESCRIBED = """
SELECT world_id, writer, plot, reward, setting, themes, axes, tone, split
FROM corpus JOIN splits USING (batch, world_id) ORDER BY world_id
"""


def retitled(title):
    return json.dumps(json.loads(CISTERN) | {"storyworld_title": title})


def put_all_in(store, split):
    tables = TableStore.open(store.path)
    rows = tables.read(SPLITS, WHOLE).with_columns(split=pl.lit(split), drawn_split=pl.lit(split))
    tables.write_together(WHOLE, {SPLITS: rows, ASSIGNED_SPLITS: rows.select(*ASSIGNED_SPLITS.schema)})
    store.repair()
    return store


def exported(store, kind, folder):
    store.export(kind, folder)
    return "".join(path.read_text() for path in folder.glob("*.jsonl"))


@pytest.fixture
def other(originals, tmp_path):
    """A store of another seed, with all its worlds in test."""
    return put_all_in(na.Store.open(shutil.copytree(originals(1).path, tmp_path / "other"), progress=False), "test")


@pytest.fixture
def judged(monkeypatch):
    """The titles of the worlds that are judged from now on."""
    titles, examine = [], validate.examine
    monkeypatch.setattr(
        validate, "examine", lambda read, *more: titles.append(read.world and read.world.title) or examine(read, *more)
    )
    return titles


def test_imports_fill_batches_and_one_more_file_is_one_files_work(home, tmp_path, judged):
    store, folder = new_store(home), tmp_path / "mine"
    folder.mkdir()
    (folder / "many.jsonl").write_text("\n".join(retitled(f"Story {n}") for n in range(5)))
    assert store.add(folder).worlds == 5
    assert column(store, "SELECT batch FROM worlds") == [*["imported"] * 2, *["imported-0001"] * 2, "imported-0002"]
    full = {path: path.stat().st_mtime_ns for path in home.glob("tables/*/imported*") if "0002" not in path.name}
    (folder / "one.json").write_text(retitled("One more"))
    judged.clear()
    assert (store.add(folder).worlds, judged) == (1, ["One more"])
    assert {path: path.stat().st_mtime_ns for path in full} == full
    assert [batch.state for batch in store.status().batches] == ["complete"] * 3


def test_an_edited_file_replaces_its_world_and_keeps_its_split(home, tmp_path, judged):
    store, file = new_store(home, batch_size=5), tmp_path / "story.json"
    file.write_text(retitled("First"))
    (tmp_path / "twin.json").write_text(retitled("First"))
    store.add([file, DATA / "samples" / "junk-never-ends.json"])
    put_all_in(store, "validation")
    found = "SELECT title || ' ' || split FROM corpus JOIN splits USING (batch, world_id)"
    for title in ("Second", "First", "Second"):
        file.write_text(retitled(title))
        judged.clear()
        assert (store.add(file).replaced, judged, column(store, found)) == (1, [title], [f"{title} validation"])
        assert column(store, "SELECT count(DISTINCT world_id) FROM transitions ANTI JOIN worlds USING (world_id)") == [
            0
        ]
    assert column(store, "SELECT count(*) FROM generations") == [3]
    file.write_bytes(b"\x89PNG\0\0")
    store.add([file, tmp_path / "twin.json"])
    assert column(store, found) == ["First validation", "Second validation"]


def test_many_edited_files_keep_their_splits_with_one_write_for_each_batch(home, tmp_path, monkeypatch):
    store, files = new_store(home, batch_size=3), [tmp_path / f"{n}.json" for n in range(4)]
    for file in files:
        file.write_text(retitled(f"Story {file.stem}"))
    store.add(files)
    put_all_in(store, "test")
    for file in files:
        file.write_text(retitled(f"Edited {file.stem}"))
    written, assign = [], imports.assign
    monkeypatch.setattr(imports, "assign", lambda store, rows: written.append(rows.height) or assign(store, rows))
    assert (store.add(files).replaced, written) == (4, [2, 2])
    assert column(store, "SELECT split FROM worlds JOIN splits USING (batch, world_id)") == ["test"] * 4


def test_a_typo_or_an_edited_line_moves_no_world_out_of_its_split(home, tmp_path):
    store, file = new_store(home, batch_size=9), tmp_path / "stories.jsonl"
    other = json.dumps(two_tellings())

    def splits_after(*lines):
        file.write_text("\n".join(lines))
        store.add(file)
        return column(store, "SELECT split FROM worlds JOIN splits USING (batch, world_id) WHERE playable")

    splits_after(other, retitled("First"))
    put_all_in(store, "validation")
    assert splits_after(other, retitled("Second")[:-1] + ",]") == ["validation"]
    assert splits_after(retitled("Third")) == ["validation"]


def test_a_removed_world_does_not_come_back_through_its_converted_file(home, tmp_path):
    store = new_store(home)
    (tmp_path / "dialect.json").write_text(CISTERN.replace('"Nudge"', '"Addition"'))
    store.add(tmp_path / "dialect.json")
    store.export("worlds", tmp_path / "out")
    assert na.load(next((tmp_path / "out").glob("*.json"))).id not in store.remove(where="true")
    assert store.merge(tmp_path / "out").worlds == 0


def test_an_export_of_the_stores_own_configs_fills_its_batches(originals, home, tmp_path):
    originals(0).export("worlds", tmp_path / "out")
    plot, split = (
        originals(0).sql("SELECT plot, split FROM corpus JOIN splits USING (world_id) WHERE split <> 'test'").row(0)
    )
    store = new_store(home, more=f"[splits]\ntest_plots = ['{plot}']\n")
    bridge, *_ = store.merge(tmp_path / "out").bridges
    assert (bridge.split, set(bridge.there.values()), "holds out" in str(bridge)) == ("test", {split}, True)
    store.build(3)
    assert column(store, "SELECT batch FROM generations") == ["0000", "0000", "0001"]


def test_a_removed_world_is_gone_everywhere_until_that_is_undone(store, tmp_path):
    gone, *kept = column(store, "SELECT world_id FROM corpus")
    before, replies = store.sql(DESCRIBED).rows(), contents(store.path, "tables/generations/*")
    assert store.remove([gone[:8]], reason="It's dull") == [gone]
    assert store.remove(gone) == []
    store.build(3)
    store.repair()
    assert store.sql("SELECT world_id, reason FROM removals").rows() == [(gone, "It's dull")]
    with duckdb.connect(store.path / "narrative.duckdb", read_only=True) as client:
        for view in ("corpus", *(table.name for table in HIDING_REMOVED)):
            assert client.execute(f"FROM {view} WHERE world_id = '{gone}'").fetchall() == [], view
    assert (
        sorted(world.id for world in store.worlds())
        == sorted(hit.world_id for hit in store.search(like=kept[0]))
        == kept
    )
    assert (
        read_manifest(store.path).rows
        == column(store, "SELECT value FROM corpus_metrics WHERE metric = 'accepted'")[0]
        == 2
    )
    for kind in ("worlds", "sft", "transitions", "configs"):
        rows = exported(store, kind, tmp_path / kind)
        assert (gone in rows, kept[0] in rows) == (False, True), kind
    assert '"status":"removed"' in rows
    assert gone not in (store.path / "report.md").read_text()
    with pytest.raises(na.NarrativeError, match="was removed: It's dull"):
        store.world(gone)
    status = store.status()
    assert (status.removed, status.behind, {batch.behind for batch in status.batches}) == (1, [], {None})

    assert store.restore(where="reason LIKE '%dull'") == [gone]
    assert (store.sql(DESCRIBED).rows(), read_manifest(store.path).rows) == (before, 3)
    assert contents(store.path, "tables/generations/*") == replies


def test_the_command_removes_by_a_condition_and_merges(store, other, command):
    assert command("remove", "--where", "batch = '0000'", "--dry-run")[1].endswith("Would remove 2 of the worlds.\n")
    assert command("remove", "--where", "batch = '0000' -- both", "--reason", "x")[1].endswith(
        "Removed 2 of the worlds.\n"
    )
    assert command("merge", other.path)[1].startswith("Merged 3 new worlds.")
    assert column(store, "SELECT batch FROM corpus") == ["0001", "merged-0001", "merged-0001", "merged-0002"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["remove"], "by their ids or by a condition"),
        (["remove", "abc", "--where", "true"], "not by both"),
        (["remove", "ffffffffff"], "has no world ffffffffff"),
        (["remove", "--where", "colour = 1"], "colour"),
        (["merge", "nowhere"], "neither a store nor an export"),
        (["merge", "HOME"], "is this store"),
    ],
)
def test_a_mistake_in_curating_changes_nothing(store, command, arguments, words):
    before = contents(store.path, "tables/*/*")
    status, _, noted = command(*(str(store.path) if each == "HOME" else each for each in arguments))
    assert (status, words in noted.splitlines()[-1], contents(store.path, "tables/*/*")) == (2, True, before)


def test_a_merge_brings_configs_writers_splits_and_removals_and_changes_no_source(store, other, tmp_path):
    [gone] = other.remove(where="batch = '0001'", reason="theirs")
    wanted, source = sorted([*store.sql(DESCRIBED).rows(), *other.sql(DESCRIBED).rows()]), contents(other.path)
    added = store.merge(other)
    assert (added.worlds, added.bridges, store.sql(DESCRIBED).rows()) == (3, (), wanted)
    assert store.sql("SELECT world_id, reason FROM removals").rows() == [(gone, "theirs")]
    assert column(store, "SELECT count(DISTINCT config_id) FROM configs") == [6]
    assert column(store, "SELECT original_id FROM configs WHERE original_id IS NOT NULL") == [0, 1, 2]
    assert exported(store, "sft", tmp_path / "sft").count("\n") == 5
    tables = contents(store.path, "tables/*/*")
    assert (store.merge(other.path).worlds, contents(store.path, "tables/*/*"), contents(other.path)) == (
        0,
        tables,
        source,
    )


def test_answers_to_the_stores_own_configs_join_its_batches_and_are_not_bought_again(home, tmp_path):
    shutil.unpack_archive(DATA / "store-v1-paid.zip", paid := tmp_path / "paid")
    home.mkdir()
    shutil.copy(paid / "narrative.toml", home)
    store = na.Store.create(home, progress=False)
    store.merge(paid)
    theirs = na.Store.open(paid)
    for query in ("SELECT batch || generation_id FROM generations", "SELECT batch || request_id FROM requests"):
        assert column(store, query) == column(theirs, query) != []


def test_a_duplicate_that_bridges_two_splits_is_reported(store, other, tmp_path):
    for each, title in ((store, "Ours"), (other, "Theirs")):
        (tmp_path / f"{title}.json").write_text(retitled(title))
        each.add(tmp_path / f"{title}.json")
    put_all_in(store, "train"), put_all_in(other, "test")
    ours, theirs = (column(each, "SELECT world_id FROM worlds WHERE writer = 'import'")[0] for each in (store, other))
    [bridge] = store.merge(other).bridges
    assert (bridge.split, bridge.here, bridge.there) == ("train", {ours: "train"}, {theirs: "test"})
    assert f"{ours} (train here), {theirs} (test there)" in str(bridge)
    assert column(store, "SELECT count(*) FROM splits WHERE split = 'test'") == [3]


@pytest.mark.parametrize(
    ("kind", "file_format", "way"),
    [("worlds", "jsonl", "add"), ("worlds", "parquet", "merge"), ("sft", "jsonl", "merge")],
)
def test_an_export_comes_back_whole(other, home, tmp_path, kind, file_format, way):
    other.export(kind, out := tmp_path / "out", format=file_format)
    (out / ".narrative-export").unlink()  # As a download may lack it.
    store = new_store(home)
    assert getattr(store, way)(out).worlds == 3
    assert store.sql(DESCRIBED).rows() == other.sql(DESCRIBED).rows()
    assert (column(store, "SELECT count(*) FROM worlds"), store.merge(out).worlds, other.merge(out).worlds) == (
        [3],
        0,
        0,
    )


def test_a_file_that_was_edited_in_an_export_is_the_users_own(other, home, tmp_path):
    other.export("worlds", out := tmp_path / "out")
    edited, saved, _ = sorted(out.glob("*.json"))
    edited.write_text(json.dumps(json.loads(edited.read_text()) | {"storyworld_title": "Mine"}))
    saved.write_text(saved.read_text(), encoding="utf-16", newline="\r\n")
    (store := new_store(home)).add(out.glob("[!.]*"))
    assert column(store, "SELECT writer || (title = 'Mine') FROM worlds") == ["importtrue", *["proceduralfalse"] * 2]
    assert column(store, "SELECT DISTINCT split FROM splits") == ["test"]


def test_an_export_that_is_not_whole_is_not_merged(store, tmp_path):
    store.export("worlds", out := tmp_path / "out")
    for path, text, words in (
        (next(out.glob("*.json")), None, r"lacks \w+\.json\."),
        (out / "train.jsonl", "{,}", "Cannot read the rows of .*train.jsonl"),
        (out / "train.jsonl", None, "lacks train.jsonl|nor an export"),
    ):
        path.write_text(text) if text else path.unlink()
        with pytest.raises(na.NarrativeError, match=words):
            store.merge(out)


def test_an_export_without_worlds_is_neither_merged_nor_imported(store, tmp_path):
    store.export("transitions", out := tmp_path / "out")
    for act, words in ((store.merge, "holds no worlds"), (store.add, "rows of an export")):
        with pytest.raises(na.NarrativeError, match=words):
            act(out)


def test_a_catalogue_grows_without_renumbering_or_repeating_a_config(home):
    home.mkdir()
    sizes = {"characters": 2, "encounters": 8, "spools": 2, "endings": 2, "axes": 1}
    ranges = "".join(f"{end}_{name} = {value}\n" for name, value in sizes.items() for end in ("min", "max"))
    (home / "narrative.toml").write_text(f"batch_size = 4\n[configs]\ncatalogue = 'mine.toml'\n{ranges}")

    def fill(themes, *counts):
        lists = "settings = ['a zoo']\ntones = ['wry']\nstructures = ['hub']\naxes = ['Wary_Trusting']\n"
        (home / "mine.toml").write_text(f"{lists}themes = {themes}\n")
        store = TableStore.create(home)
        for number, count in enumerate(counts):
            fill_configs(store, f"{number:04}", count)
        return [config for number in range(len(counts)) for config in stored_configs(store, f"{number:04}")]

    first = fill(["debt", "pride", "thrift", "age"], 4, 1)
    second = fill(["mutiny", "age", "debt", "pride", "thrift"], 4, 4)
    third = fill(["mutiny", "age", "debt", "pride", "thrift", "luck"], 4, 4, 4, 3)
    assert (second[:5], third[:8]) == (first, second)
    assert [config.config_id for config in third] == list(range(15))
    assert len({frozenset(config.themes) for config in third}) == 15
    with pytest.raises(na.NarrativeError, match=r"no longer has 'debt' in `themes`, which config \d+ uses"):
        fill(["mutiny", "age", "pride", "thrift", "luck", "love", "war"], 4)
