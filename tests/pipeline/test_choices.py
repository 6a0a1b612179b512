import json
import random
import shutil
from collections import Counter, defaultdict

import pytest

import narrative_assets as na
from narrative_assets.llm.backends.openai import OpenAIBackend
from narrative_assets.store.schema import choices
from narrative_assets.store.table_store import TableStore
from tests import stories as s
from tests.conftest import REPOSITORY, Command
from tests.engine.test_explore import ladder_story
from tests.pipeline.test_stages import imported
from tests.plain_plays import exact_outcomes, random_play
from tests.reference import DOCS, blocks
from tests.stages import trace_batch


def toll():
    """Ann can lie to Bob, and the bridge is told in two ways. Only a liar can bribe, and a liar always gets home."""

    def choice(text, to, *effects, gate=""):
        return {"text": text, "gate": gate, "outcomes": [{"text": "So.", "effects": list(effects), "next": to}]}

    lie = choice("Lie.", "bridge", "set lied", "ann.Honest = -0.5", "bob.Honest.ann = 0.4", "ann.Honest.bob.ann = 0.1")
    confess = choice("Confess.", "bridge", "ann.Honest = 0.5", "bob.Honest.ann = 0.25")
    walk = choice("Walk on.", "lost")
    walk["outcomes"].insert(0, {"text": "He waves you by.", "when": "bob.Honest.ann >= 0.3", "next": "home"})
    crossings = [walk, choice("Pay.", "home"), choice("Bribe him.", "home", gate="lied")]
    scenes = [
        {"id": "gate", "text": "Bob asks where you were.", "choices": [lie, confess]},
        {"id": "bridge", "text": "{if lied}Bob smiles.{else}Bob frowns.{end}", "choices": crossings},
        {"id": "home", "text": "{if lied}You lie awake.{else}You sleep.{end}"},
        {"id": "lost", "text": "Night falls on the road."},
    ]
    cast = [{"id": "ann", "name": "Ann"}, {"id": "bob", "name": "Bob"}]
    draft = {"title": "Toll", "about": "", "cast": cast, "axes": ["Honest"], "acts": ["a"]}
    return draft | {"scenes": [scene | {"act": "a", "title": scene["id"]} for scene in scenes]}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toll")
    (folder / "toll.json").write_text(json.dumps(toll()))
    (folder / "home").mkdir()
    (folder / "home" / "narrative.toml").write_text("sampled_plays = 10\n")  # so that both first choices are kept
    imported(folder / "home", folder / "toll.json")
    return Command(folder / "home")


def test_options_and_reactions_have_their_words_and_conditions(small):
    assert small.rows("SELECT encounter, option, scene, choice, text, condition, probability FROM options") == [
        ("gate", "gate_o0", "gate", "gate_o0", "Lie.", None, 0.5),
        ("gate", "gate_o1", "gate", "gate_o1", "Confess.", None, 0.5),
        ("bridge", "bridge_o0", "bridge", "bridge_o0", "Walk on.", None, pytest.approx(1 / 6)),
        ("bridge", "bridge_o1", "bridge", "bridge_o1", "Pay.", None, pytest.approx(1 / 6)),
        ("bridge", "bridge_o2", "bridge", "bridge_o2", "Bribe him.", None, pytest.approx(1 / 6)),
        ("bridge~2", "bridge~2_o0", "bridge", "bridge_o0", "Walk on.", None, 0.25),
        ("bridge~2", "bridge~2_o1", "bridge", "bridge_o1", "Pay.", None, 0.25),
    ]
    assert small.rows("SELECT position, text, condition, consequence FROM reactions WHERE option = 'bridge_o0'") == [
        (0, "He waves you by.", "bob.Honest.ann >= 0.3", "home"),
        (1, "So.", None, "lost"),
    ]


def test_a_choices_impact_is_measured_from_where_it_is_open(small):
    columns = "choice, probability, impact, favours, odds_before, odds_after, exact, error"
    assert small.rows(f"SELECT {columns} FROM choice_impacts ORDER BY choice") == [
        pytest.approx(row)
        for row in [
            ("bridge_o0", 5 / 12, 0.3, "lost", 0.3, 0.6, True, 0),
            ("bridge_o1", 5 / 12, 0.3, "home", 0.7, 1, True, 0),
            # Every play that bribes gets home, but so would it have without the bribe.
            ("bridge_o2", 1 / 6, 0, None, None, None, True, 0),
            ("gate_o0", 0.5, 0.25, "home", 0.75, 1, True, 0),
            ("gate_o1", 0.5, 0.25, "lost", 0.25, 0.5, True, 0),
        ]
    ]


def test_beliefs_stand_beside_the_truth_of_their_own_play(small):
    columns = "via_option, character, perceived, axis, depth, belief, truth, gap"
    assert set(small.rows(f"SELECT {columns} FROM beliefs JOIN steps USING (world_id, play, turn) WHERE turn = 0")) == {
        ("gate_o0", "bob", "ann", "Honest", 1, 0.4, -0.5, 0.9),
        ("gate_o0", "ann", "bob/ann", "Honest", 2, 0.1, 0.4, -0.3),
        ("gate_o1", "bob", "ann", "Honest", 1, 0.25, 0.5, -0.25),
        ("gate_o1", "ann", "bob/ann", "Honest", 2, 0, 0.25, -0.25),
    }
    found = na.Store.open(small.home).sql("mistaken_beliefs")
    assert found.select("turn", "character", "perceived", "choice").rows() == [(0, "bob", "ann", "Lie.")]


def test_the_examples_in_the_docs_run(small, monkeypatch):
    odds, beliefs = map(small.rows, blocks(DOCS / "choices.md", "sql"))
    assert ("Pay.", "home", 0.5, 1) in [row[1:5] for row in odds if row[3:5] == odds[0][3:5]]
    assert beliefs[0][3:] == ("bob", "ann", "Honest", 0.4, -0.5)
    monkeypatch.chdir(REPOSITORY)
    names = {}
    exec(blocks(DOCS / "choices.md", "python")[0], names)
    assert names["chance"].exact


def test_stored_outcomes_match_every_play_of_the_plain_interpreter(built):
    store = na.Store.open(built.home)
    for (name,) in built.rows("SELECT world_id FROM worlds ORDER BY mean_turns, world_id LIMIT 3"):
        expected = exact_outcomes(store.world(name))
        rows = built.rows(
            "SELECT option, kind, ending, options.probability, outcomes.probability, baseline, exact, error FROM"
            f" choice_outcomes AS outcomes JOIN options USING (world_id, option) WHERE world_id = '{name}'"
        )
        assert Counter(option for option, *_ in rows) == dict.fromkeys(
            expected, len(na.explore(store.world(name)).chances)
        )
        for option, kind, ending, *figures in rows:
            taken, after, before = expected[option]
            assert figures == pytest.approx(
                [taken, after.get((kind, ending), 0), before.get((kind, ending), 0), True, 0]
            )


def test_a_world_with_too_many_states_has_sampled_outcomes_that_agree_with_other_plays(narrative, tmp_path):
    document = ladder_story(14, -0.07)
    (tmp_path / "ladder.json").write_text(json.dumps(document))
    imported(narrative.home, tmp_path / "ladder.json")
    world, rng, counts = s.load(document), random.Random(0), defaultdict(Counter)
    for _ in range(1000):
        options, (_, ending) = random_play(world, rng)
        for option in options:
            counts[option][ending] += 1
    rows = narrative.rows("SELECT option, ending, probability, exact, error FROM choice_outcomes")
    assert len(rows) == 2 * len(counts)
    for option, ending, probability, exact, error in rows:
        assert (exact, 0 < error < 0.06) == (False, True)
        assert counts[option][ending] / counts[option].total() == pytest.approx(probability, abs=2.5 * error)
    assert narrative.rows("SELECT bool_or(exact), min(error) > 0 FROM choice_impacts") == [(False, True)]


def test_the_examples_give_one_choice_for_each_world_and_the_words_of_a_real_play(built):
    store = na.Store.open(built.home)
    assert sorted(store.sql("decisive_choices")["world_id"]) == sorted(store.sql("FROM corpus")["world_id"])
    read = set(store.sql("what_the_player_read").select("scene", "choice", "result", "next_scene").rows())
    game = na.Game(store.world(store.sql("SELECT world_id FROM corpus ORDER BY reward DESC, 1")["world_id"][0]))
    while not game.stopped:
        option = game.open_options[0]
        assert (game.text, game.option_text(option), game.choose(option).text, game.text) in read


def test_rows_made_from_the_documents_equal_those_that_the_judge_handed_on(copied):
    store = TableStore.open(copied.home)
    before = {table: store.read(table, "0001") for table in choices.TABLES}
    store.path(choices.REACTIONS, "0001").unlink()
    assert trace_batch(store, "0001") == 10
    assert [table.name for table, rows in before.items() if not store.read(table, "0001").equals(rows)] == []


def test_repair_gives_a_version_1_store_the_tables_without_a_request(home, monkeypatch):
    async def refuse(*_):
        raise AssertionError("a reply was asked for again")

    monkeypatch.setattr(OpenAIBackend, "complete", refuse)
    shutil.unpack_archive(s.DATA / "store-v1-paid.zip", home)
    store = na.Store.open(home)
    assert (store.sql("FROM choice_impacts").height, store.status().problems) == (0, [])
    before = [store.sql(f"FROM {table}").rows() for table in ("generations", "requests")]
    store.repair()
    playable = set(store.sql("SELECT batch, world_id FROM worlds WHERE playable").rows())
    for table in choices.TABLES:
        assert set(store.sql(f"SELECT batch, world_id FROM {table.name}").rows()) == playable != set()
    assert [store.sql(f"FROM {table}").rows() for table in ("generations", "requests")] == before


def test_the_command_explores_from_mid_game(narrative, tmp_path):
    (tmp_path / "toll.json").write_text(json.dumps(toll()))
    said = narrative("explore", tmp_path / "toll.json", "--after", "gate_o1", "--after", "bridge~2_o1").stdout
    assert "Endings that no choices lead to: lost\n" in said
