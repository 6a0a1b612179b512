import json
from collections import Counter
from copy import copy, deepcopy

import pytest

import narrative_assets as na
from narrative_assets.engine.ranges import analyze_ranges
from narrative_assets.engine.reference import ReferenceGame
from narrative_assets.engine.survey import Effort, Survey
from tests import stories as s


@pytest.mark.parametrize("path", s.CASES, ids=lambda path: path.stem)
def test_paths_and_reachable_match_the_editor(path):
    case = json.loads(path.read_text())
    world = s.load(case["world"])
    proof = na.explore(world, budget=20_000)
    if "paths" in case:
        assert (proof.complete, proof.paths, proof.reachable) == (True, case["paths"], set(case["reachable"]))
    assert {step["encounter"] for play in case["plays"] for step in play["steps"]} <= proof.reachable
    assert_witnesses_replay(world, proof)


def assert_witnesses_replay(world, proof):
    assert sum(outcome.probability for outcome in proof.outcomes) == pytest.approx(1)
    for outcome in proof.outcomes:
        game = s.replay(world, outcome.witness)
        assert (game.stopped or "loop", game.encounter or game.history[-1].encounter) == (
            outcome.kind,
            outcome.encounter,
        )


def every_play(game, odds=1.0):
    """The last encounter and the probability of each play, found the slow way."""
    options = game.open_options()
    if not options:
        yield game.encounter.id, odds
    for option in options:
        after = copy(game)
        after.state = deepcopy(game.state)
        after.choose(option)
        if after.encounter is None:
            yield game.encounter.id, odds / len(options)
        else:
            yield from every_play(after, odds / len(options))


def test_exact_figures_match_brute_force():
    for seed in range(200):
        world = s.load(s.random_story(seed, foreign=seed % 2, loops=False))
        plays, proof = list(every_play(ReferenceGame(world))), na.explore(world)
        expected, found = Counter(), Counter()
        for name, odds in plays:
            expected[name] += odds
        for outcome in proof.outcomes:
            found[outcome.encounter] += outcome.probability
        assert (proof.complete, proof.paths) == (True, len(plays)), seed
        assert dict(found) == pytest.approx(dict(expected)), seed
        assert_witnesses_replay(world, proof)


def test_ranges_never_rule_out_what_happens():
    ruled_out = 0
    for seed in range(500):
        survey = Survey(s.load(s.random_story(seed, foreign=seed % 2)), Effort(20, 500, 5, 1000))
        program = survey.program
        possible = analyze_ranges(program.world, program.encounters[survey.start].id)
        for elements, met, allowed in (
            (program.encounters, survey.shown, possible.encounters),
            (program.options, survey.opened, possible.options),
            (program.reactions, survey.won, possible.reactions),
        ):
            assert {element.id for element, seen in zip(elements, met, strict=True) if seen} <= allowed, seed
            ruled_out += len(elements) - len(allowed)
    assert ruled_out > 500


def test_cistern_has_exact_odds():
    proof = na.explore(s.load(s.cistern()))
    odds = {outcome.encounter: outcome.probability for outcome in proof.outcomes}
    assert (proof.complete, proof.paths) == (True, 21)
    assert odds == pytest.approx({"exile": 23 / 48, "ration": 23 / 48, "garden": 1 / 24}, abs=1e-12)


def test_a_gate_out_of_reach_is_proved(samples):
    proof = na.explore(na.load(samples / "gate-never-opens.json"))
    assert (proof.unreachable, proof.not_found) == ({"garden"}, set())


def test_a_loop_with_a_way_out_has_exact_odds_and_no_path_count():
    world = s.load(s.story(s.encounter("a", s.go("a"), s.go("b"), s.go("c")), s.encounter("b"), s.encounter("c")))
    proof = na.explore(world)
    assert (proof.complete, proof.paths) == (True, None)
    assert [outcome.probability for outcome in proof.outcomes] == pytest.approx([0.5, 0.5])


def test_what_lies_beyond_the_turn_limit_is_not_called_unreachable():
    wait, leave = s.go("a", s.nudge(0.0001)), s.go("far", gate=s.op("GT", s.value(), 0.3))
    proof = na.explore(
        s.load(s.story(s.encounter("a", wait, leave, s.go("end")), s.encounter("far"), s.encounter("end")))
    )
    assert (proof.complete, proof.unreachable, proof.not_found) == (False, set(), {"far"})


def test_paths_are_counted_beyond_the_precision_of_a_float():
    links = [s.encounter(f"e{n}", *(s.go(f"e{n + 1}") for _ in range(3))) for n in range(60)]
    assert na.explore(s.load(s.story(*links, s.encounter("e60")))).paths == 3**60


def ladder(*arguments):
    return s.load(ladder_story(*arguments))


def ladder_story(rungs, threshold, by_selection=False):
    """Each rung offers one small step up, in a changing place, and two down. The summit needs x over the threshold."""
    steps = []
    for n in range(rungs):
        amounts = [0.02 if choice == n % 3 else -0.01 - 0.001 * (n + choice) for choice in range(3)]
        steps.append(
            s.encounter(
                f"e{n}", *(s.go(f"e{n + 1}", s.nudge(amount)) for amount in amounts), spools=[] if n else ["main"]
            )
        )
    gate = s.op("GTE", s.value(), threshold)
    last = [s.go("wild")] if by_selection else [s.go("foot"), s.go("summit", gate=gate)]
    return s.story(
        *steps, s.encounter(f"e{rungs}", *last, spools=[]), s.encounter("summit", gate=gate), s.encounter("foot")
    )


@pytest.mark.parametrize("by_selection", [False, True])
def test_guided_search_finds_an_ending_that_needs_forty_right_choices(by_selection):
    world = ladder(40, 1 - 0.98**40 - 1e-6, by_selection)
    proof = na.explore(world, budget=100_000)
    summit = next(outcome for outcome in proof.outcomes if outcome.encounter == "summit")
    assert (proof.complete, proof.paths) == (False, None)
    assert summit.probability == summit.low == 0 < summit.high < 0.001
    assert_witnesses_replay(world, proof)


def test_what_is_neither_reached_nor_ruled_out_is_only_not_found():
    proof = na.explore(ladder(40, 0.9), budget=2000)
    assert (proof.unreachable, proof.not_found) == (set(), {"summit"})


def test_ranges_prove_a_gate_shut_without_visiting_every_state():
    steps = [
        s.encounter(f"e{n}", *(s.go(f"e{n + 1}", s.nudge(-0.01 * k - 0.001 * n)) for k in (1, 2))) for n in range(30)
    ]
    last = s.encounter("e30", s.go("foot"), s.go("summit", gate=s.op("GT", s.value(), 0.1)))
    proof = na.explore(s.load(s.story(*steps, last, s.encounter("summit"), s.encounter("foot"))), budget=100)
    assert (proof.complete, proof.unreachable) == (False, {"summit"})
