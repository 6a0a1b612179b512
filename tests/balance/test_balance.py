import json
from random import Random

import numpy as np
import pytest
from typer.testing import CliRunner

import narrative_assets as na
from narrative_assets.balance import balance
from narrative_assets.balance.sampler import Sampler
from narrative_assets.balance.template import Template
from narrative_assets.balance.thresholds import WorldThresholds
from narrative_assets.engine.program import Program
from narrative_assets.engine.rehearsal import run_plays
from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.drafts.parsing import parse_draft
from narrative_cli.balance import app
from tests.stories import encounter, go, load, nudge, number, op, option, random_story, reaction, story, value


def odds(world):
    return {name: chance.random for name, chance in na.explore(world).chances.items()}


def numbers(result):
    return [pair for change in result.changes for pair in change.numbers]


def after_a_roll(*scenes):
    """x is 0.1, 0.2, … or 0.5, each as likely, when the first of these scenes is shown."""
    first = scenes[0]["id"] if scenes[0]["options"] else "wild"
    roll = encounter("roll", *(go(first, nudge(n / 10)) for n in range(1, 6)), desirability=number(0.9))
    return load(story(roll, *scenes))


def at_least(bar):
    return op("GTE", value(), bar)


def toll(gate="ann.Calm >= 0.90", when="ann.Calm>.8 and paid"):
    """A draft in which a scene and an ending have variants, and two endings are out of reach."""

    def way(*outcomes, **keys):
        return {"text": "Go on.", "outcomes": [{"text": "So it goes.", **each} for each in outcomes], **keys}

    rolls = [way({"effects": [f"ann.Calm +0.{n}", *["set paid"] * (n % 2)], "next": "bridge"}) for n in range(1, 6)]
    ways = [way({"when": when, "next": "inn"}, {"next": "home"}), way({"next": "tower"}, gate=gate)]
    scenes = [
        {"id": "road", "text": "A sign reads: toll >= 0.90 é.", "choices": rolls},
        {"id": "bridge", "text": "{if ann.Calm >= 0.25}Still water.{else}Rough water.{end}", "choices": ways},
        {"id": "home", "text": "{if ann.Calm >= 0.95}You glow.{else}You sleep.{end}"},
        {"id": "inn", "text": "The inn."},
        {"id": "tower", "text": "The tower."},
    ]
    draft = {"title": "Toll", "about": "", "cast": [{"id": "ann", "name": "Ann"}], "axes": ["Calm"], "acts": ["a"]}
    return draft | {"scenes": [scene | {"act": "a", "title": "T"} for scene in scenes]}


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_gate_that_never_opens_moves_no_further_than_it_must(samples):
    world = na.load(samples / "gate-never-opens.json")
    result, thresholds = balance(world), WorldThresholds(world)
    (change,) = result.changes
    assert (str(change.place), change.before, change.after) == (
        "gate of option council_o2 in scene council",
        "idris.False_Honest.mara >= 0.95",
        "idris.False_Honest.mara >= 0.43",
    )
    assert result.in_range and result.after.plays is None
    assert result.world == thresholds.moved({0: 0.43})
    assert result.after.endings["garden"].probability == odds(result.world)["garden"] == pytest.approx(1 / 24)
    assert odds(thresholds.moved({0: 0.44}))["garden"] < 0.02


def test_a_world_in_range_is_unchanged(samples):
    world = na.load(samples / "cistern.json")
    result = balance(world)
    assert (result.world, result.changes, result.in_range, result.reasons) == (world, (), True, [])


def test_a_rival_is_shut_where_opening_a_gate_is_not_enough():
    rival = encounter("loud", gate=at_least(0.05), desirability=number(0.5))
    result = balance(after_a_roll(rival, encounter("quiet", gate=op("LTE", value(), -0.2))))
    assert numbers(result) == [(0.05, 0.11), (-0.2, 0.1)]
    assert odds(result.world) == pytest.approx({"loud": 0.8, "quiet": 0.2})


def test_a_comparison_that_reactions_share_moves_as_one():
    good, bad = (op("If Then", at_least(0.8), *ranks) for ranks in ((0.9, 0.1), (0.1, 0.9)))
    judged = option(reaction("win", desirability=good), reaction("lose", desirability=bad))
    result = balance(after_a_roll(encounter("trial", judged), encounter("win"), encounter("lose")), high=0.6)
    assert [(change.before, change.after) for change in result.changes] == [("ann.x >= 0.8", "ann.x >= 0.4")]
    assert odds(result.world) == pytest.approx({"win": 0.4, "lose": 0.6})


def test_a_stuck_play_is_freed_even_if_it_is_too_rare_to_sample():
    steps = [encounter(f"s{n}", go(f"s{n + 1}", nudge(-0.1)), *(go("end") for _ in range(9))) for n in range(6)]
    world = load(story(*steps, encounter("s6", go("end", gate=at_least(0))), encounter("end")))
    result = balance(world)
    assert result.before.stuck.probability == pytest.approx(1e-6)
    assert (result.in_range, result.after.stuck.probability, numbers(result)) == (True, 0, [(0, -0.47)])


def test_exhausted_plays_are_mended_only_when_that_is_asked():
    world = after_a_roll(encounter("end", gate=at_least(0.35)))
    assert balance(world).changes == ()
    assert numbers(balance(world, exhausted=0.2)) == [(0.35, 0.2)]
    result = balance(world, exhausted=0)
    assert (numbers(result), result.after.exhausted.probability) == ([(0.35, 0.1)], 0)


def test_a_gate_that_had_to_lose_its_meaning_is_reported():
    world = after_a_roll(encounter("doors", go("a"), go("b", gate=at_least(0.7))), encounter("a"), encounter("b"))
    assert balance(world, low=0.4).side_effects == ()
    assert balance(world, low=0.5).side_effects == ("the gate of option doors_1 no longer shuts",)


def test_an_ending_is_not_made_rarer_by_letting_plays_run_out():
    result = balance(after_a_roll(encounter("end", gate=at_least(0))), high=0.5, effort=0.01)
    assert not result.in_range and result.after.exhausted.probability == 0


def test_what_can_be_mended_is_and_the_rest_is_explained():
    doors = encounter("doors", go("a"), go("b", gate=at_least(0.7)))
    result = balance(after_a_roll(doors, encounter("a"), encounter("b"), encounter("c", spools=("later",))))
    assert (result.in_range, result.hopeless, numbers(result)) == (False, ("c",), [(0.7, 0.5)])
    assert result.reasons[0] == "no play can reach c, whatever the thresholds are"


@pytest.mark.parametrize("as_draft", [True, False])
def test_variants_share_their_thresholds_and_keep_their_wording(as_draft):
    draft = parse_draft(toll())
    result = balance(draft if as_draft else compile_draft(draft))
    assert [str(change.place) for change in result.changes] == [
        "when of reaction bridge_o0_r0 in scene bridge",
        "gate of option bridge_o1 in scene bridge",
    ]
    assert result.changes[0].after == ("ann.Calm>0.49 and paid" if as_draft else "ann.Calm > 0.49 and paid")
    assert result.world == compile_draft(parse_draft(toll("ann.Calm >= 0.5", "ann.Calm > 0.49 and paid")))
    assert list(result.after.endings) == ["home", "inn", "tower"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("0.9 <= ann.Calm", "0.5 <= ann.Calm"),
        ("4 * ann.Calm >= 3.5 and ann.Calm >= 0.5 * ann.Calm", "4 * ann.Calm >= 2 and ann.Calm >= 0.5 * ann.Calm"),
        ("not (0.2 + ann.Calm<0.9)", "not (0.2 + ann.Calm<0.7)"),
    ],
)
def test_a_formulas_threshold_moves_and_its_weights_do_not(before, after):
    result = balance(parse_draft(toll(before, "paid")))
    assert result.in_range and [(change.before, change.after) for change in result.changes] == [(before, after)]


def test_plays_from_checkpoints_are_those_of_the_moved_world():
    rng, compared = Random(0), 0
    for seed in range(40):
        thresholds = WorldThresholds(load(random_story(seed, foreign=seed % 2 == 1)))
        template = Template(thresholds.items, thresholds.moved)
        sampler, values = Sampler(template, 64, seed), template.origin.copy()
        for _ in range(6 if thresholds.items else 0):
            values[rng.randrange(len(values))] = rng.randint(-5, 5) / 10
            *_, stops = sampler.stops(values)
            if sampler.turns(values, 0):
                program = Program(thresholds.moved(template.moves(values)))
                assert np.array_equal(stops, run_plays(program, program.table(), 64, seed).stops)
                reached = {program.encounters[stop // 4].id for stop in stops if stop % 4 == 0}
                assert reached.isdisjoint(template.hopeless())
                compared += 1
    assert compared > 100


def test_a_world_too_large_to_explore_is_confirmed_on_fresh_plays(public_worlds):
    result = balance(na.load(public_worlds / "robert_of_st_albans.json"), effort=0.3)
    assert result.in_range and result.after.plays
    assert all(0.02 <= share.low < share.high for share in result.after.endings.values())
    outcomes = na.rehearse(result.world, 50_000, seed=99).outcomes
    assert len(outcomes) == 12 and min(outcome.probability for outcome in outcomes) >= 0.02


@pytest.mark.parametrize(
    "keys", [{"low": 2}, {"low": 0.5, "high": 0.4}, {"exhausted": -1}, {"high": float("nan")}, {"effort": 0}]
)
def test_a_senseless_range_is_refused(samples, keys):
    with pytest.raises(NarrativeError):
        balance(na.load(samples / "cistern.json"), **keys)


def test_the_command_reports_the_odds_of_the_file_that_it_writes(samples, tmp_path):
    done = run(samples / "gate-never-opens.json", "-o", tmp_path / "out.json", "--min", 0.1, "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["in_range"], report["changes"][0]["place"]["option"]) == (0, True, "council_o2")
    reported = {name: share["probability"] for name, share in report["after"]["endings"].items()}
    assert reported == odds(na.load(tmp_path / "out.json")) and min(reported.values()) >= 0.1


def test_a_draft_keeps_every_byte_but_its_numbers(tmp_path):
    source = json.dumps(toll(), indent="\t", ensure_ascii=False)
    (tmp_path / "in.json").write_text(source)
    done = run(tmp_path / "in.json", "-o", tmp_path / "out.draft.json")
    assert "  - ann.Calm >= 0.90\n  + ann.Calm >= 0.5\n" in done.stdout
    expected = source.replace("Calm >= 0.90", "Calm >= 0.5").replace("Calm>.8", "Calm>0.49")
    assert (tmp_path / "out.draft.json").read_text() == expected
    (tmp_path / "reply.txt").write_text(f'Here is "Toll":\n```json\n{source}\n```')
    run(tmp_path / "reply.txt", "-o", tmp_path / "out.draft.json")
    assert parse_draft(json.loads((tmp_path / "out.draft.json").read_text())) == parse_draft(json.loads(expected))


def test_the_command_exits_with_1_and_says_why(samples, tmp_path):
    done = run(samples / "cistern.json", "-o", tmp_path / "out.json", "--min", 0.4, "--effort", 0.01)
    assert done.exit_code == 1 and "3 endings cannot each end 40% of plays" in done.stdout
    nearest = odds(na.load(tmp_path / "out.json"))
    assert min(nearest["exile"], nearest["ration"]) >= 0.4 > nearest["garden"] > 1 / 24


@pytest.mark.parametrize("name", ["in.json", "link.json", "out.twee"])
def test_the_input_is_never_overwritten_and_unknown_kinds_are_refused(samples, tmp_path, name):
    source = (samples / "gate-never-opens.json").read_bytes()
    (tmp_path / "in.json").write_bytes(source)
    (tmp_path / "link.json").symlink_to(tmp_path / "in.json")
    with pytest.raises(NarrativeError):
        run(tmp_path / "in.json", "-o", tmp_path / name)
    assert (tmp_path / "in.json").read_bytes() == source and not (tmp_path / "out.twee").exists()
