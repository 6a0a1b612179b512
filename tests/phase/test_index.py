import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import narrative_assets as na
from narrative_assets.phase import encoding, index, snapshot
from narrative_assets.phase.index import PhaseIndex, Vectors, updated
from narrative_assets.phase.vectors import quantized, unit
from narrative_assets.pipeline.stages import phase_index, phase_vectors
from narrative_assets.pipeline.stages.phase_index import refresh_index
from narrative_assets.store.queries import queries
from narrative_assets.store.schema.dynamics import TRANSITIONS
from narrative_assets.store.schema.phase import ARC_SPECTRA, PHASE_VECTORS, TEXT_VECTORS
from narrative_assets.store.schema.worlds import WORLDS
from narrative_assets.store.table_store import TableStore
from tests.stages import encode_batch

MIXING = np.random.default_rng(0).standard_normal((24, encoding.DIMENSIONS))


def batch_of(number, size=1000):
    codes = quantized(np.random.default_rng(number).standard_normal((size, len(MIXING))) @ MIXING)
    return Vectors(str(number), np.arange(size, dtype=np.uint64) + np.uint64(2**63 + number * 10**6), codes)


def recall(built_index, allowed=None):
    shares = []
    for query in batch_of(99, 20).codes:
        scores = np.where(True if allowed is None else allowed, unit(built_index.codes) @ unit(query), -2)
        true = {f"{name:016x}" for name in built_index.world_ids[np.argsort(-scores)[:10]].tolist()}
        shares.append(len(true & {near.world_id for near in built_index.nearest(query, 10, allowed)}) / 10)
    return np.mean(shares)


@pytest.fixture
def large(monkeypatch):
    """An approximate index, of a size at which it is quick to build."""
    monkeypatch.setattr(index, "EXACT_LIMIT", 1500)
    return updated(PhaseIndex.empty(), (), {name: batch_of(n) for n, name in enumerate("abc")})


@pytest.fixture
def store(copied):
    return TableStore.open(copied.home)


def test_a_small_index_is_exact():
    small = updated(PhaseIndex.empty(), (), {"a": batch_of(0), "empty": batch_of(1, 0), "b": batch_of(2)})
    assert small.inverted is None
    assert recall(small) == 1
    assert small.nearest(batch_of(2).codes[0], 1)[0].batch == "b"
    assert len(small.nearest(small.codes[0], 5000)) == 2000


def test_a_large_index_is_approximate_and_honours_filters(large):
    assert large.inverted is not None
    assert recall(large) >= 0.95
    assert recall(large, np.arange(3000) % 3 > 0) >= 0.95
    assert recall(large, np.arange(3000) % 100 == 0) == 1
    assert large.nearest(large.codes[0], 3, np.zeros(3000, bool)) == []
    assert len(large.nearest(large.codes[0], 3001)) == 3000


def test_a_rebuilt_batch_replaces_its_rows_without_training_again(large, tmp_path):
    snapshot.write_index(tmp_path, large)
    changed = updated(snapshot.read_index(tmp_path), {"a", "c"}, {"b": batch_of(7, 500), "d": batch_of(8)})
    assert (changed.manifest.trained_on, changed.inverted.ntotal) == (3000, 3500)
    for name, number in (("a", 0), ("c", 2), ("b", 7), ("d", 8)):
        near = changed.nearest(batch_of(number).codes[3], 1)[0]
        assert (near.batch, int(near.world_id, 16)) == (name, int(batch_of(number).world_ids[3]))
    assert changed.nearest(batch_of(1).codes[3], 1)[0].score < 0.99
    assert recall(changed) >= 0.95


def test_the_index_is_trained_again_as_it_grows_and_is_exact_again_if_it_shrinks(large):
    grown = updated(large, {"a", "b", "c"}, {"d": batch_of(3, 9000)})
    assert grown.manifest.trained_on == grown.inverted.ntotal == 12_000
    assert updated(grown, {"a"}, {}).inverted is None


def test_a_run_leaves_every_world_encoded_and_embeds_nothing(built):
    counts = "SELECT count(*) FROM {}"
    assert built.rows(counts.format("phase_vectors")) == built.rows(counts.format("worlds WHERE playable")) == [(70,)]
    assert built.rows(counts.format("arc_spectra")) == built.rows(counts.format("arcs"))
    assert TableStore.open(built.home).parts(TEXT_VECTORS) == []
    assert snapshot.read_manifest(built.home).rows == 70


def test_nothing_is_done_twice(store):
    files = [snapshot.index_path(store.root), store.path(PHASE_VECTORS, "0000"), store.path(ARC_SPECTRA, "0001")]
    before = [path.stat().st_ino for path in files]
    assert (encode_batch(store, "0000"), encode_batch(store, "0001"), refresh_index(store)[1]) == (0, 0, 0)
    assert [path.stat().st_ino for path in files] == before


def test_only_new_worlds_are_encoded_and_only_changed_batches_are_indexed(store):
    whole = store.read(TRANSITIONS, "0001")
    vectors = store.read(PHASE_VECTORS, "0001")
    store.write(TRANSITIONS, "0001", whole.filter(pl.col("world_id") != whole["world_id"][-1]))
    assert encode_batch(store, "0001") == 0
    assert refresh_index(store)[0].rows == 69
    store.write(TRANSITIONS, "0001", whole)
    assert encode_batch(store, "0001") == 1
    manifest, changed = refresh_index(store)
    assert (manifest.rows, changed) == (70, 1)
    assert store.read(PHASE_VECTORS, "0001").equals(vectors)
    store.path(PHASE_VECTORS, "0001").unlink()
    with pytest.raises(na.NarrativeError, match=r"phase_vectors/0001.parquet is missing"):
        refresh_index(store)


def test_worlds_whose_rehearsal_changed_are_encoded_again(store):
    store.write(TRANSITIONS, "0001", store.read(TRANSITIONS, "0001").with_columns(pl.col("probability") / 2))
    assert encode_batch(store, "0001") == 10


def test_queries_keep_working_while_the_index_is_replaced(store):
    name, vectors = store.read(WORLDS, "0000")["world_id"][0], store.read(PHASE_VECTORS, "0001")

    def churn():
        for size in range(40):
            store.write(PHASE_VECTORS, "0001", vectors.head(size % 10))
            refresh_index(store)

    with ThreadPoolExecutor() as pool:
        churning, firsts = pool.submit(churn), []
        while not firsts or not churning.done():
            firsts.append(na.search(like=name, k=1)[0].world_id)
        churning.result()
    assert set(firsts) == {name}


def test_a_world_that_a_batch_has_lost_is_not_a_hit(store):
    name, lost = store.read(WORLDS, "0000")["world_id"][0], set(store.read(WORLDS, "0001")["world_id"])
    store.write(WORLDS, "0001", WORLDS.frame())
    found = {hit.world_id for hit in na.search(like=name, k=20)}
    assert name in found
    assert not found & lost


def test_another_version_is_refused_until_the_index_is_refreshed(store, monkeypatch):
    for module in (encoding, index, snapshot, phase_index, phase_vectors):
        monkeypatch.setattr(module, "ENCODING_VERSION", 2)
    with pytest.raises(na.NarrativeError, match=r"encoding 1, and this release uses 2\. Run `narrative repair`"):
        na.search(arc="rise")
    with pytest.raises(na.NarrativeError, match=r"older encoding\. Run `narrative repair`"):
        refresh_index(store)
    assert na.Store.open(store.root).repair() == 2
    assert refresh_index(store)[0].rows == 70
    assert set(store.read(PHASE_VECTORS, "0001")["encoding"]) == {2}
    assert len(na.search(arc="rise")) == 10


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-40], lambda data: data[:2000] + data[2100:]])
def test_a_damaged_index_is_reported_and_rebuilt(store, damage):
    path, name = snapshot.index_path(store.root), store.read(WORLDS, "0000")["world_id"][0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(na.NarrativeError, match=r"Cannot read .*phase\.npz"):
        na.search(like=name)
    refresh_index(store)
    assert na.search(like=name)[0].world_id == name


def test_an_empty_store_says_how_to_fill_it(home):
    store = TableStore.create(home)
    with pytest.raises(na.NarrativeError, match=r"no index to search yet\. `narrative run`"):
        na.search(arc="rise")
    assert encode_batch(store, "imported") == 0
    refresh_index(store)
    with pytest.raises(na.NarrativeError, match=r"no world to search\. `narrative run`"):
        na.search(text="anything")


def test_a_moved_store_is_searched_where_it_now_lies(store, tmp_path):
    before = na.search(arc="fall-rise", k=3)
    assert na.search(arc="fall-rise", k=3, home=shutil.move(store.root, tmp_path / "it's [moved]")) == before


def test_the_asset_check_finds_a_missing_vector(store):
    vectors = store.read(PHASE_VECTORS, "0001")
    store.write(PHASE_VECTORS, "0001", vectors[1:])
    with store.connect("0001") as connection:
        broken = connection.execute(queries("checks/phase_vectors")["every_world_encoded"]).fetchall()
    assert broken == [(vectors["world_id"][0],)]
