import random
from collections import Counter

import pytest

import narrative_assets as na
from narrative_assets.engine.forecast import Forecaster
from narrative_assets.engine.reference import ReferenceGame
from narrative_assets.storyworld.model import scene_of
from tests import stories as s
from tests.engine.test_explore import assert_witnesses_replay, every_play, ladder
from tests.plain_plays import chosen


def positions(world, seed, most=8):
    """Each position of one random play on the plain interpreter, with the options that led to it."""
    rng, game, path = random.Random(seed), ReferenceGame(world), ()
    while True:
        yield path, game
        if not game.open_options() or len(path) == most:
            return
        option = rng.choice(game.open_options())
        game, path = chosen(game, option), (*path, option.id)


def assert_witness_replays(world, path, ending, chance):
    assert (chance.witness is not None) == (chance.best == 1)
    if chance.best:
        game = s.replay(world, path + chance.witness)
        assert (game.stopped, scene_of(game.encounter)) == ("ending", ending)


def test_chances_mid_game_match_brute_force():
    asked = Counter()
    for seed in range(80):
        world = s.load(s.random_story(seed, foreign=seed % 2, loops=False))
        forecaster = Forecaster(world)
        for path, game in positions(world, seed):
            expected = Counter()
            for name, odds in every_play(game) if game.encounter else ():
                expected[name] += odds
            proof = na.explore(world, 1000, after=path)
            assert sum(outcome.probability for outcome in proof.outcomes) == pytest.approx(1)
            for chances in (proof.chances, forecaster.chances(path)):
                assert list(chances) == [each.id for each in world.encounters if not each.options]
                for ending, chance in chances.items():
                    assert (chance.exact, chance.best_exact, chance.best) == (True, True, ending in expected), seed
                    assert chance.low == chance.high == chance.random == pytest.approx(expected[ending]), seed
                    asked[chance.best, bool(path)] += 1
            for ending, chance in forecaster.chances(path).items():
                assert_witness_replays(world, path, ending, chance)
            choices = forecaster.choices(path)
            assert list(choices) == [option.id for option in game.open_options()]
            for ending in forecaster.endings if choices else ():
                mean = sum(each[ending].random for each in choices.values()) / len(choices)
                assert mean == pytest.approx(expected[ending])
    assert min(asked.values()) > 25


def test_in_worlds_with_loops_a_look_up_agrees_with_a_search_and_a_small_budget_claims_nothing_false():
    claims = Counter()
    for seed in range(100):
        world = s.load(s.random_story(seed))
        solved, hasty = Forecaster(world, budget=300), Forecaster(world, budget=1)
        for path, _ in positions(world, seed, most=2) if solved.exact and solved.endings else ():
            searched, guessed = na.explore(world, 300, after=path).chances, hasty.chances(path)
            for ending, chance in solved.chances(path).items():
                guess = guessed[ending]
                assert (chance.random, chance.best) == pytest.approx((searched[ending].random, searched[ending].best))
                assert len(chance.witness or ()) == len(searched[ending].witness or ())
                assert guess.best == chance.best if guess.best_exact else guess.best == 0
                assert guess.random == pytest.approx(chance.random, abs=1e-9 if guess.exact else 0.06)
                assert_witness_replays(world, path, ending, guess)
                claims[guess.exact, guess.best] += 1
    assert min(claims[True, 0], claims[False, 1]) > 20


def test_a_best_chance_that_is_neither_found_nor_ruled_out_is_marked_as_a_bound():
    world = ladder(40, 0.9)
    forecaster = Forecaster(world, budget=200)
    summit, foot = (forecaster.chances()[name] for name in ("summit", "foot"))
    assert (forecaster.exact, summit.exact, summit.best, summit.best_exact) == (False, False, 0, False)
    assert (summit.low, summit.high > 0, foot.best, foot.best_exact) == (0, True, 1, True)
    late = forecaster.chances(f"e{n}_0" for n in range(37))
    assert [(each.exact, each.best_exact, each.best) for each in late.values()] == [(True, True, 0), (True, True, 1)]


def test_ranges_rule_out_what_an_earlier_choice_has_closed():
    steps = [s.encounter(f"e{n}", *(s.go(f"e{n + 1}", s.nudge(0.01 * k + n / 999)) for k in (1, 2))) for n in range(20)]
    last = s.encounter("e20", s.go("foot"), s.go("summit", gate=s.event("e0", "e0_0", negated=True)))
    last["options"][0]["visibility_script"] = s.op("GT", s.value(), 0)
    world = s.load(s.story(*steps, last, s.encounter("summit"), s.encounter("foot")))
    closed, opened = (each["summit"] for each in Forecaster(world, budget=50).choices().values())
    assert (closed.best, closed.best_exact, closed.exact, closed.high) == (0, True, True, 0)
    assert (opened.best, opened.exact, opened.low < 0.5 < opened.high) == (1, False, True)


def test_an_endings_variants_count_as_one_unless_they_are_asked_for():
    world = s.load(s.two_tellings())
    assert {name: each.random for name, each in na.explore(world).chances.items()} == {"home": 2 / 3, "lost": 1 / 3}
    assert [each.best for each in Forecaster(world).chances(["gate_o1"]).values()] == [1, 0]
    apart = Forecaster(world, variants=True).chances(["gate_o1"])
    assert {name: each.best for name, each in apart.items()} == {"home": 0, "home~2": 1, "lost": 0}


def test_exploring_from_a_position_leaves_the_past_behind():
    world = s.load(s.cistern())
    garden = na.explore(world).chances["garden"]
    assert_witnesses_replay(world, na.explore(world, after=[]))
    proof = na.explore(world, after=garden.witness)
    assert proof.outcomes == (na.Outcome("ending", "garden", 1, 1, 1, ()),)
    assert (proof.reachable, proof.paths, proof.chances["exile"].best) == ({"garden"}, 1, 0)


def test_a_play_that_ran_out_of_scenes_has_that_outcome():
    world = s.load(s.story(s.encounter("a", s.go("wild"), s.go("end")), s.encounter("end", spools=[])))
    proof = na.explore(world, after=["a_0"])
    assert (proof.outcomes, proof.chances["end"].best) == ((na.Outcome("exhausted", "a", 1, 1, 1, ()),), 0)


@pytest.mark.parametrize(
    ("after", "said"),
    [
        (["gate_o9"], "Choice 1, 'gate_o9', is not open. Choose one of: gate_o0, gate_o1, gate_o2."),
        (["gate_o0", "gate_o0"], "Choice 2, 'gate_o0', is not open. The play is over."),
        ("gate_o0", "is a list of option ids"),
        ([0], "is a list of option ids"),
        (None, "is a list of option ids"),
    ],
)
def test_a_wrong_position_is_refused(after, said):
    world = s.load(s.two_tellings())
    for ask in (lambda: na.explore(world, after=after), lambda: Forecaster(world).chances(after)):
        with pytest.raises(na.NarrativeError, match=said):
            ask()
