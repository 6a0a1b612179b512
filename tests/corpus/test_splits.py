from collections import Counter
from itertools import count
from random import Random

import pytest

from narrative_assets.duplicates.splits import SHARES, drawn_split
from narrative_assets.pipeline.stages.splits import split_corpus
from narrative_assets.store.schema.corpus import SPLITS, WHOLE
from tests.corpus import edits
from tests.stages import sign_batch


def config_in(split):
    return next(number for number in count() if drawn_split(number) == split)


def test_the_draw_follows_the_shares():
    drawn = Counter(map(drawn_split, range(20_000)))
    assert {split: n / 20_000 for split, n in drawn.items()} == pytest.approx(SHARES, abs=0.005)


def test_the_worlds_of_a_config_share_its_split_even_if_unreadable(bench, drafts):
    worlds = [bench.answer(config_in("test"), reply) for reply in (drafts[0], drafts[1], "No.")]
    assert bench.split() == dict.fromkeys(worlds, "test")
    assert bench.split("text_group") == dict(zip(worlds, [*worlds[:2], None], strict=True))


def test_a_world_that_answers_two_configs_joins_them(bench, drafts):
    worlds = {bench.answer(number, drafts[draft]) for number, draft in ((0, 0), (1, 0), (1, 1))}
    assert bench.split("family") == dict.fromkeys(worlds, min(worlds))


def test_new_duplicates_take_the_split_that_their_group_has(bench, drafts):
    original = bench.answer(config_in("test"), drafts[0])
    assert bench.split() == {original: "test"}
    assert config_in("train") < config_in("test")
    by_text = bench.answer(config_in("train"), edits.relinked(drafts[0], Random(0), 1))
    by_structure = bench.answer(None, edits.rewritten(drafts[0], Random(0), 1))
    assert bench.split() == dict.fromkeys((original, by_text, by_structure), "test")


@pytest.mark.parametrize(("first", "second"), [("train", "test"), ("train", "validation"), ("validation", "test")])
def test_a_bridge_moves_worlds_only_towards_train(bench, drafts, first, second):
    stays, moves = bench.answer(config_in(first), drafts[0]), bench.answer(config_in(second), drafts[1])
    assert bench.split() == {stays: first, moves: second}
    bridge = bench.answer(config_in(second), edits.renamed(drafts[0], Random(0)))
    assert bench.split() == dict.fromkeys((stays, moves, bridge), first)


def test_work_is_not_redone_unless_the_splits_are_lost(bench, drafts):
    bench.answer(0, drafts[0])
    assert [sign_batch(bench.store, "0000"), sign_batch(bench.store, "0000")] == [1, 0]
    assert [split_corpus(bench.store), split_corpus(bench.store)] == [1, 0]
    before = bench.rows("FROM splits")
    bench.store.path(SPLITS, WHOLE).unlink()
    assert split_corpus(bench.store) == 1
    assert bench.rows("FROM splits") == before


def test_a_store_with_nothing_playable_can_be_split(bench):
    assert bench.split() == {}
    bench.answer(1, None, status="failed")
    assert bench.split() == {}
    junk = bench.answer(0, "No.")
    assert bench.split() == {junk: drawn_split(0)}


def test_worlds_without_text_are_not_duplicates_by_text(bench, samples):
    world = bench.answer(None, (samples / "junk-no-text.json").read_text())
    assert bench.split("text_group") == {world: None}
    assert bench.split("structure_group") == {world: world}
