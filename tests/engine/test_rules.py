import json
import random

import pytest

import narrative_assets as na
from narrative_assets.engine.program import Program
from narrative_assets.engine.reference import ReferenceGame
from narrative_assets.engine.rehearsal import run_plays
from narrative_assets.storyworld.scripts import cell_key
from tests import stories as s

cases = pytest.mark.parametrize("path", s.CASES, ids=lambda path: path.stem)


def test_all_recorded_cases_are_here():
    assert len(s.CASES) == 30


@cases
def test_compiled_engine_replays_the_editor(path):
    case = json.loads(path.read_text())
    for play in case["plays"]:
        game = na.Game(s.load(case["world"]))
        assert game.encounter == play["start"]
        for step in play["steps"]:
            assert (game.encounter, game.open_options) == (step["encounter"], step["open"])
            assert game.choose(step["option"]).reaction == step["reaction"]
            assert (game.encounter, game.active_spools) == (step["next"], step["active_spools"])
            assert game.state == pytest.approx(step["state"], abs=1e-6)
        assert (game.stopped is not None) == play["finished"]


@cases
def test_plain_interpreter_replays_the_editor(path):
    case = json.loads(path.read_text())
    for play in case["plays"]:
        game = ReferenceGame(s.load(case["world"]))
        assert game.encounter.id == play["start"]
        for step in play["steps"]:
            options = {option.id: option for option in game.open_options()}
            assert list(options) == step["open"]
            assert game.choose(options[step["option"]]).id == step["reaction"]
            assert (game.encounter and game.encounter.id) == step["next"]
            assert game.state.active == set(step["active_spools"])
            state = {cell_key(cell): value for cell, value in game.state.values.items()}
            assert state == pytest.approx(step["state"], abs=1e-6)


@pytest.mark.parametrize("foreign", [False, True])
def test_interpreters_agree_to_the_last_bit(foreign):
    steps = 0
    for seed in range(300):
        world, rng = s.load(s.random_story(seed, foreign)), random.Random(seed)
        compiled, plain = na.Game(world), ReferenceGame(world)
        for _ in range(25):
            assert compiled.encounter == (plain.encounter and plain.encounter.id), seed
            assert compiled.open_options == [option.id for option in plain.open_options()], seed
            if not compiled.open_options:
                break
            option = rng.choice(plain.open_options())
            assert compiled.choose(option.id).reaction == plain.choose(option).id, seed
            assert list(compiled.state.values()) == list(plain.state.values.values()), seed
            steps += 1
    assert steps > 1000


def test_rehearsed_plays_are_legal_plays():
    for seed in range(60):
        program = Program(s.load(s.random_story(seed)))
        log = run_plays(program, program.table(), 3, seed)
        for play in range(3):
            game = ReferenceGame(program.world)
            for reaction in log.reactions[log.offsets[play] : log.offsets[play + 1]]:
                option = program.options[program.option_of[reaction]]
                assert option in game.open_options()
                assert game.choose(option) is program.reactions[reaction]


def test_rehearsal_is_seeded_and_near_the_true_odds():
    world = s.load(s.cistern())
    result = na.rehearse(world, plays=30_000, seed=1)
    assert result == na.rehearse(world, plays=30_000, seed=1) != na.rehearse(world, plays=30_000, seed=2)
    assert result.steps == pytest.approx(4.25 * 30_000, rel=0.01)
    odds = {outcome.encounter: outcome.probability for outcome in result.outcomes}
    assert odds == pytest.approx({"exile": 23 / 48, "ration": 23 / 48, "garden": 1 / 24}, abs=0.01)
    assert all(outcome.low < outcome.probability < outcome.high for outcome in result.outcomes)


def test_the_four_ways_to_stop():
    world = s.load(
        s.story(
            s.encounter("a", s.go("end"), s.go("locked"), s.go("round"), s.go("wild")),
            s.encounter("end", spools=[]),
            s.encounter("locked", s.go("end", gate=False), spools=[]),
            s.encounter("round", s.go("round"), spools=[]),
        )
    )
    expected = {("ending", "end"), ("stuck", "locked"), ("loop", "round"), ("exhausted", "a")}
    assert {(o.kind, o.encounter) for o in na.rehearse(world).outcomes} == expected
    assert {(o.kind, o.encounter, o.probability) for o in na.explore(world).outcomes} == {(*e, 0.25) for e in expected}


def test_the_first_reaction_is_taken_when_none_is_above_minus_one():
    low, lower = s.value(coefficient=-4), s.value(coefficient=-8)
    document = s.story(
        s.encounter("a", s.option(s.reaction("a", desirability=lower), s.reaction("a", desirability=low))), x=0.5
    )
    assert na.Game(s.load(document)).choose("a_0").reaction == "a_0_0"


def test_a_closed_option_is_refused_and_changes_nothing():
    game = s.replay(s.load(s.cistern()), ["gauge_o0"])
    before = game.state
    with pytest.raises(na.NarrativeError, match=r"not open.*workshop_o0"):
        game.choose("council_o2")
    assert (game.encounter, game.state) == ("workshop", before)


def test_undo_restores_the_state():
    world = s.load(s.cistern())
    game, earlier = s.replay(world, ["gauge_o0", "workshop_o1"]), s.replay(world, ["gauge_o0"])
    game.undo()
    assert (game.encounter, game.state, game.history) == (earlier.encounter, earlier.state, earlier.history)


def test_text_follows_the_state():
    document = s.story(s.encounter("a", s.go("end", s.nudge(0.5)), s.go("end")), s.encounter("end"))
    mood = s.op("If Then", s.op("GT", s.value(), 0), s.text("glad"), s.text("cross"))
    document["encounters"][1]["text_script"] = s.op("Concatenate", s.text("Ann is "), mood)
    assert [s.replay(s.load(document), [option]).text for option in ("a_0", "a_1")] == ["Ann is glad", "Ann is cross"]


@pytest.mark.parametrize("call", [lambda world: na.rehearse(world, plays=0), lambda world: na.explore(world, budget=0)])
def test_an_empty_budget_is_a_mistake(call):
    with pytest.raises(na.NarrativeError):
        call(s.load(s.cistern()))
