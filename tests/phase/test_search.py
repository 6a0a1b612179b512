import json
import math
import shutil
from random import Random

import duckdb
import numpy as np
import polars as pl
import pytest

import narrative_assets as na
from benchmarks.edited_copies import edited_copy
from benchmarks.phase_arcs import direct_scores
from narrative_assets import embeddings
from narrative_assets.phase.query import Arc, Move, parse_arc, parse_move
from narrative_assets.pipeline.imports import import_files
from narrative_assets.pipeline.stages.phase_index import refresh_index
from narrative_assets.store.lookup import stored_world
from narrative_assets.store.queries import queries
from narrative_assets.store.schema.worlds import ENCOUNTERS
from narrative_assets.store.table_store import TableStore
from tests import stories as s
from tests.stages import encode_batch, judge_batch, trace_batch


@pytest.fixture
def first(built):
    return built.rows("SELECT world_id FROM worlds WHERE config_id = 0")[0][0]


def ids(hits):
    return [hit.world_id for hit in hits]


def add(command, *paths):
    store = TableStore.create(command.home)
    import_files(store, list(paths), lambda done, total: None)
    for stage in (judge_batch, trace_batch, encode_batch):
        stage(store, "imported")
    refresh_index(store)


def test_the_command_prints_one_json_hit_a_line_and_agrees_with_sql(built, first):
    hits = built.json("search", "--like", first[:8], "-k", 5)
    expected = built.rows(f"SELECT world_id, score FROM worlds_like('{first}') ORDER BY score DESC LIMIT 5")
    assert [hit["world_id"] for hit in hits] == [name for name, _ in expected]
    assert [hit["score"] for hit in hits] == pytest.approx([score for _, score in expected], abs=1e-4)
    assert (hits[0]["world_id"], hits[0]["score"], hits[0]["why"]) == (first, 1, "the same world")
    assert "moves like" in hits[1]["why"]


def test_the_command_reports_a_mistake_in_one_line(built):
    failed = built("search", "--arc", "sideways", status=2)
    assert (failed.stdout, len(failed.stderr.splitlines())) == ("", 1)


def test_story_text_cannot_steer_the_terminal(narrative, samples, tmp_path):
    title = na.load(samples / "cistern.json").title
    (tmp_path / "loud.json").write_text((samples / "cistern.json").read_text().replace(title, "[red]\\u001b[2J Well"))
    add(narrative, tmp_path / "loud.json")
    shown = narrative("search", "--text", "well", "--lexical")
    assert "[red]\ufffd[2J Well" in shown.stdout
    assert "ranking is lexical" in shown.stderr


def test_an_edited_copy_finds_its_original(built, first, samples):
    copy = edited_copy(stored_world(TableStore.open(built.home), first), na.load(samples / "cistern.json"), Random(0))
    assert ids(na.search(like=copy, k=1, home=built.home)) == [first]


def test_an_imported_file_finds_itself_even_if_it_was_rejected(copied, samples):
    add(copied, samples)
    rejected = samples / "junk-no-text.json"
    hit = next(hit for hit in na.search(like=rejected, k=3) if hit.why == "the same world")
    assert (hit.batch, hit.score, hit.accepted) == ("imported", 1, False)
    assert hit.world_id not in ids(na.search(like=str(rejected), accepted=True, k=3))


@pytest.mark.parametrize("more", [{}, {"arc": "rise"}])
def test_a_world_in_two_batches_is_one_hit(copied, first, tmp_path, more):
    (tmp_path / "again.json").write_text(
        copied.rows(f"SELECT document FROM documents WHERE world_id = '{first}'")[0][0]
    )
    add(copied, tmp_path / "again.json")
    assert copied.rows(f"SELECT count(*) FROM phase_vectors WHERE world_id = '{first}'") == [(2,)]
    found = ids(na.search(like=first, k=4, **more))
    assert len(set(found)) == len(found) == 4


@pytest.mark.parametrize("arc", ["rise-fall", "fall", "flat-rise", "0,0.6,-0.8", "0.1,0.1"])
def test_arc_queries_agree_with_a_comparison_of_the_whole_paths(built, arc):
    names, paths = zip(*built.rows("SELECT world_id, path FROM arcs"), strict=True)
    scored = pl.DataFrame({"world_id": names, "score": direct_scores(np.array(paths), parse_arc(arc))})
    direct = scored.group_by("world_id").max().sort("score", descending=True)
    hits = na.search(arc=arc, home=built.home)
    assert [hit.score for hit in hits] == pytest.approx(direct["score"][:10].to_list(), abs=1e-5)
    column = "shape_score" if parse_arc(arc).is_shape else "score"
    estimates = built.rows(f"SELECT world_id, max({column}) FROM arcs_like({list(parse_arc(arc).points)}) GROUP BY 1")
    assert dict(estimates) == pytest.approx(dict(direct.rows()), abs=0.03)


def test_an_arc_of_one_property_finds_the_world_that_it_came_from(built):
    name, axis, path = built.rows("SELECT world_id, property, path FROM arcs ORDER BY list_max(path) DESC LIMIT 1")[0]
    hits = na.search(arc=f"{axis.upper()}:{','.join(map(str, path))}", k=3, home=built.home)
    assert hits[0].world_id == name
    assert all(f"/{axis}" in hit.why for hit in hits)


def test_a_transition_comes_with_what_followed(built):
    query = (
        "SELECT world_id, property, value_before, delta, to_encounter FROM transitions WHERE property IS NOT NULL"
        " AND story_time < 0.5 QUALIFY count(*) OVER (PARTITION BY value_before, delta) = 1"
        " ORDER BY abs(delta) DESC, world_id LIMIT 1"
    )
    name, axis, before, delta, arrival = built.rows(query)[0]
    hit = na.search(transition=f"{axis}:{before},{delta}", k=1, home=built.home)[0]
    assert (hit.world_id, hit.score, hit.transition["to_encounter"]) == (name, 1, arrival)
    onward = built.rows(f"SELECT via_reaction FROM edges WHERE world_id = '{name}' AND from_encounter = '{arrival}'")
    assert hit.transition["followed_by"]
    assert all((step["via_reaction"],) in onward for step in hit.transition["followed_by"])


@pytest.mark.parametrize(
    ("planted", "text"),
    [
        ("Two QUOKKAS came.", "a quokka"),
        ("She zorbed off.", "zorbing"),
        ("山里有狐狸在跑", "狐狸"),
        ("Ёжик шёл", "ёжик"),
    ],
)
def test_without_the_extra_text_is_ranked_by_words_and_says_so(copied, monkeypatch, planted, text):
    store, lines = TableStore.open(copied.home), []
    encounters = store.read(ENCOUNTERS, "0001")
    encounters[0, "text"] = planted
    store.write(ENCOUNTERS, "0001", encounters)
    monkeypatch.setattr(embeddings, "is_installed", lambda: False)
    hit = na.search(text=text, k=1, progress=lines.append)[0]
    assert (hit.world_id, list(hit.scores)) == (encounters["world_id"][0], ["lexical"])
    assert lines == [f"Text ranking is lexical. To rank by meaning: {embeddings.INSTALL_HINT}"]


def test_a_longer_word_is_found_before_its_start_and_a_repeated_one_counts_once(copied):
    store = TableStore.open(copied.home)
    encounters = store.read(ENCOUNTERS, "0001")
    encounters[0, "text"] = "Quokkaland has quokkas."
    store.write(ENCOUNTERS, "0001", encounters)
    query = "SELECT world_id, list_sort(found), score FROM worlds_about('{}')"
    [(name, found, score)] = copied.rows(query.format("quokka quokkaland"))
    assert (name, found) == (encounters["world_id"][0], ["quokka", "quokkaland"])
    assert copied.rows(query.format("Quokkaland, quokkas, QUOKKA!")) == [(name, found, pytest.approx(score))]


def test_text_is_never_a_pattern_or_sql(built):
    assert na.search(text="'); (?:[zzzq\\ \udcff", lexical=True, home=built.home) == []


def test_a_combination_is_the_geometric_mean_of_percentiles(built, first):
    hits = na.search(like=first, arc="rise", k=70, home=built.home)

    def percentile(hit, name):
        return np.mean([other.scores[name] <= hit.scores[name] for other in hits])

    expected = [math.sqrt(percentile(hit, "like") * percentile(hit, "arc")) for hit in hits]
    assert len(hits) == 70
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert [hit.score for hit in hits] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("more", [{}, {"transition": "0,0.1"}])
def test_filters_keep_exactly_the_worlds_that_pass(built, first, more):
    theme, reward = built.rows("SELECT mode(themes[1]), median(reward) FROM corpus")[0]
    cases = {
        f"list_contains(themes, '{theme}')": {"theme": theme.upper()},
        f"reward >= {reward} AND encounters BETWEEN 15 AND 20": {
            "min_reward": reward,
            "min_encounters": 15,
            "max_encounters": 20,
        },
    }
    for condition, filters in cases.items():
        passing = {name for (name,) in built.rows(f"SELECT world_id FROM corpus WHERE {condition}")}
        assert 0 < len(passing) < 70
        assert set(ids(na.search(like=first, k=70, accepted=True, home=built.home, **filters, **more))) == passing
    assert na.search(like=first, min_reward=99, home=built.home, **more) == []
    assert na.search(arc="rise", theme="none such", home=built.home, **more) == []


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "Say what to search for"),
        ({"arc": "rise", "k": 0}, "1 to 1,000 hits"),
        ({"arc": "flat"}, "must be rise or fall"),
        ({"arc": "0.5"}, "Cannot read the arc"),
        ({"arc": "0,nan"}, "Cannot read the arc"),
        ({"arc": "0,7"}, "Cannot read the arc"),
        ({"arc": "Wary_Trustin:rise"}, "nearest names are Wary_Trusting"),
        ({"transition": "0.1"}, "Cannot read the transition"),
        ({"transition": "nope:0,0"}, "no property 'nope'"),
        ({"arc": "rise", "min_encounters": 10**40}, "number of encounters"),
        ({"text": " ?"}, "no word"),
        ({"text": "word " * 500}, "at most 2,000 characters"),
        ({"like": "abcdef123456"}, "has no world abcdef123456"),
        ({"like": "absent.json"}, "absent.json"),
    ],
)
def test_mistakes_are_explained(built, query, message):
    with pytest.raises(na.NarrativeError, match=message):
        na.search(home=built.home, **query)


def test_a_property_may_have_colons_and_dashes():
    assert parse_arc("a:b-c:Rise-flat-fall") == Arc("a:b-c", (0, 1, 1, 0), is_shape=True)
    assert parse_move("-0.2, 0.3") == Move(None, -0.2, 0.3)


@pytest.mark.parametrize("example", ["worlds_that_play_alike", "rise_and_fall", "after_a_fall"])
def test_the_macros_work_in_a_plain_client(built, tmp_path, example):
    moved = shutil.copytree(built.home, tmp_path / "moved")
    with duckdb.connect(moved / "narrative.duckdb", read_only=True) as connection:
        assert len(connection.execute(queries("examples")[example]).fetchall()) == 10


@pytest.mark.real
def test_meaning_finds_a_story_that_shares_no_word_with_the_query(copied, tmp_path):
    # On a subject that no procedural plot comes near.
    about = "A dentist drills a rotten molar, fills the cavity, and tells you to floss your gums."
    (tmp_path / "molar.json").write_text(json.dumps(s.two_tellings() | {"title": "The Dentist", "about": about}))
    add(copied, tmp_path / "molar.json")
    text, lines = "toothache needing oral surgery", []
    hit = na.search(text=text, k=1, progress=lines.append)[0]
    assert (hit.batch, list(hit.scores)) == ("imported", ["meaning"])
    assert "by meaning" in lines[0]
    assert hit.world_id not in ids(na.search(text=text, lexical=True, k=70))
    lines.clear()
    assert na.search(text=text, k=1, progress=lines.append)[0] == hit and len(lines) == 1
    assert not (copied.home / "tables/text_vectors").exists()
    assert copied.rows("SELECT count(*), min(len(vector)) FROM text_vectors") == [(71, 384)]


@pytest.mark.real
def test_a_model_that_cannot_be_had_is_one_line_with_the_way_round(built, tmp_path):
    absent = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "no models")}
    failed = built("search", "--text", "a storm", status=2, env=absent)
    assert "--lexical ranks by words" in failed.stderr.splitlines()[-1]
