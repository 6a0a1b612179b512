import json
from functools import partial
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from narrative_assets.duplicates import groups
from narrative_assets.duplicates.minhash import BANDS, signature, similarity
from narrative_assets.duplicates.structure import structure_features
from narrative_assets.duplicates.text import text_features
from narrative_assets.pipeline.imports import import_files
from narrative_assets.reading import load
from tests.corpus import edits
from tests.stages import judge_batch


def numbers(start, stop):
    return np.arange(start, stop, dtype=np.uint64)


@pytest.mark.parametrize("shared", [0, 250, 500, 750, 1000])
def test_signatures_estimate_jaccard_similarity(shared):
    starts = range(0, 40_000, 2000)
    first = np.array([signature(numbers(n, n + 1000)) for n in starts])
    second = np.array([signature(numbers(n + 1000 - shared, n + 2000 - shared)) for n in starts])
    assert similarity(first, second).mean() == pytest.approx(shared / (2000 - shared), abs=0.02)


def test_stored_signatures_stay_comparable(samples):
    """If this fails, raise SIGNATURES_VERSION, and then record the new values."""
    assert signature(text_features(["The well has run dry."]))[0] == 1309573848726539312
    assert signature(structure_features(load(samples / "cistern.json")))[0] == 5709969722320784207


def test_text_ignores_case_punctuation_and_the_order_of_passages():
    first, second = ["The well has run dry.", "Dig!"], ["dig", "THE WELL -- has run, dry"]
    assert set(text_features(first)) == set(text_features(second))
    assert set(text_features(first)) != set(text_features(["The dry well has run.", "Dig!"]))


def test_text_without_spaces_has_features_and_text_without_words_has_none():
    assert len(set(text_features(["井戸が涸れてしまった"]))) == 10
    assert signature(text_features(["", "123 …"])) is None


@pytest.mark.parametrize(
    ("edit", "by_text", "by_structure"),
    [
        (edits.renamed, True, True),
        (edits.retuned, True, True),
        (partial(edits.reworded, share=0.01), True, True),
        (partial(edits.rescripted, share=0.03), True, True),
        (partial(edits.rewritten, share=1), False, True),
        (partial(edits.rescripted, share=1), True, False),
        (partial(edits.relinked, share=1), True, False),
    ],
)
def test_an_edited_copy_is_grouped_by_what_it_kept(drafts, edit, by_text, by_structure):
    signed = np.stack([edits.signatures(draft) for draft in (*drafts[:2], edit(drafts[0], Random(0)))], axis=1)
    for rows, together in zip(signed, (by_text, by_structure), strict=True):
        assert groups.group(rows).tolist() == [0, 1, 0 if together else 2]


def test_no_id_name_or_order_affects_structure(drafts):
    for draft in drafts:
        worlds = (load(json.dumps(each).encode()) for each in (draft, edits.renamed(draft, Random(0))))
        original, copy = (sorted(structure_features(world)) for world in worlds)
        assert original == copy


def test_no_name_affects_text(drafts):
    for draft in drafts:
        original, copy = (edits.signatures(each)[0] for each in (draft, edits.renamed(draft, Random(0))))
        assert original.tolist() == copy.tolist()


def test_a_nudge_that_was_compiled_to_a_blend_is_the_same_structure():
    def features(size):
        onward = {"text": "So.", "effects": [f"ann.Calm +{size}"] * 4, "next": "end"}
        scenes = [{"id": name, "act": "one", "title": "", "text": "Here."} for name in ("start", "end")]
        scenes[0]["choices"] = [{"text": "Go.", "outcomes": [onward]}]
        draft = {"title": "T", "about": "", "cast": [{"id": "ann", "name": "Ann"}], "axes": ["Calm"], "acts": ["one"]}
        world = load(json.dumps(draft | {"scenes": scenes}).encode())
        return next(world.reactions()).effects[0].to.op, sorted(structure_features(world))

    (small, first), (large, second) = features(0.1), features(0.9)
    assert (small, large, first) == ("Nudge", "Blend", second)


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=30))
def test_joining_gives_connected_components(pairs):
    expected = list(range(20))
    for left, right in pairs:
        low, high = sorted((expected[left], expected[right]))
        expected = [low if label == high else label for label in expected]
    left, right = np.array(pairs, np.int64).reshape(-1, 2).T
    assert groups.joined(np.arange(20), left, right).tolist() == expected


def test_a_crowded_bucket_merges_nothing_and_is_not_searched_pair_by_pair(monkeypatch):
    rows = np.random.default_rng(0).integers(-(2**63), 2**63, (2000, BANDS))
    rows[:, 0], rows[-1] = 0, rows[0]
    rows[-1, 0], compared = 0, []
    monkeypatch.setattr(groups, "similarity", lambda a, b: compared.append(len(a)) or similarity(a, b))
    assert groups.group(rows).tolist() == [*range(1999), 0]
    assert sum(compared) < 40 * len(rows)


def test_many_identical_signatures_are_one_group():
    assert not groups.group(np.ones((5000, BANDS), np.int64)).any()


def test_the_procedural_corpus_does_not_collapse(built):
    counts = "count(*), count(DISTINCT text_group), count(DISTINCT structure_group), count(DISTINCT family)"
    assert built.rows(f"SELECT {counts} FROM splits") == [(70, 70, 70, 70)]


def test_each_kind_of_duplicate_is_shown_across_batches(mixed):
    bench, ids = mixed
    original, near = ids["procedural"], ids["near copy"]
    places = [("0000", original), ("imported", original), ("imported", near)]
    assert set(bench.rows("SELECT kind, batch, world_id, group_id, size FROM duplicates")) == {
        *(("exact", *place, original, 2) for place in places[:2]),
        *((kind, *place, min(original, near), 2) for kind in ("text", "structure") for place in places),
    }


def test_the_public_worlds(bench, public_worlds):
    names = ["england_to_france_honest", "england_to_france_honest_p", "gaza_doctor", "robert_of_st_albans"]
    names += ["mn_lattice_checksum_sanctum_v1", "mn_orbit_null_jurisdiction_v1"]
    import_files(bench.store, [public_worlds / f"{name}.json" for name in names])
    judge_batch(bench.store, "imported")
    bench.split()
    query = "SELECT list(parse_filename(source, true) ORDER BY source) FROM splits JOIN worlds USING (world_id)"
    for column, expected in {
        "text_group": [names[:2]],
        "structure_group": [names[4:]],
        "family": [names[:2], names[4:]],
    }.items():
        found = bench.rows(f"{query} GROUP BY {column} HAVING count(*) > 1 ORDER BY 1")
        assert [row[0] for row in found] == expected
