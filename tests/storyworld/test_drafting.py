"""From a world to a draft and back."""

import json

import pytest

import narrative_assets as na
from benchmarks.drafts import plays_alike
from narrative_assets.conversion.drafting import to_draft
from narrative_assets.conversion.drafting.replay import first_difference
from narrative_assets.reading import read
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.writer import editor_json
from tests import stories as s
from tests.storyworld.random_drafts import RandomDraft
from tests.storyworld.test_drafts import choice, draft, procedural_drafts, scene

X, Y = s.value(), s.value("y")


def round_trip(world, plays=10):
    """The draft and what was said of it, once it has been seen to play alike."""
    result = to_draft(world)
    said = {found.path: found.message for found in result.diagnostics if found.path != "$"}
    assert {found.code for found in result.diagnostics} <= {"conversion-changes"}
    assert not any("plays differently" in found.message for found in result.diagnostics)
    assert plays_alike(world, na.load(result.data), plays)
    return json.loads(result.data), said


def test_a_generated_world_comes_back_as_itself():
    for each in procedural_drafts(4):
        world = na.load(editor_json(compile_draft(each)))
        result = to_draft(world)
        assert (na.load(result.data).id, result.diagnostics) == (world.id, ())
        assert [one["id"] for one in json.loads(result.data)["scenes"]] == [one.id for one in each.scenes]


def test_every_playable_public_world_survives(public_worlds):
    worlds = [world for path in sorted(public_worlds.glob("*.json")) if (world := read(path.read_bytes()).world)]
    assert len(worlds) == 21
    for world in worlds:
        round_trip(world, plays=2)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_draft_survives(seed):
    round_trip(s.load(RandomDraft(seed).document))


@pytest.mark.parametrize("path", s.CASES[:10], ids=lambda path: path.stem)
def test_a_world_with_all_of_the_editors_operators_survives_twice(path):
    written, _ = round_trip(s.load(json.loads(path.read_text())["world"]))
    round_trip(na.load(editor_json(s.load(written))))


def test_copies_and_marks_fold_back_into_the_authors_words():
    text = "The door. {if chose a.2}It is ajar.{end} A bell. {if bob.Warm >= 0.3}Bob waves.{else}Nobody comes.{end}"
    told = {"text": "You knock. {if seen a and paid}A bolt slides.{end}", "effects": ["bob.Warm.ann toward truth"]}
    story = draft(
        scene("a", *(choice({"effects": each, "next": "b"}) for each in (["bob.Warm +0.5"], ["set paid"], []))),
        scene("b", choice(told), choice({}, gate="chose a.2 and ann.Warm <= 0"), text=text),
        scene("end", gate="seen b and at least 1 of (paid, not wet)"),
        setup=["set wet"],
    )
    written, said = round_trip(s.load(story))
    _, door, end = written["scenes"]
    assert door["text"] == (
        "The door.{if chose a.2} It is ajar.{end} A bell.{if bob.Warm >= 0.3} Bob waves.{else} Nobody comes.{end}"
    )
    assert door["choices"][0]["outcomes"] == [told | {"text": "You knock.{if seen a and paid} A bolt slides.{end}"}]
    assert (door["choices"][1]["gate"], end["gate"]) == ("chose a.2 and ann.Warm <= 0", story["scenes"][2]["gate"])
    assert (written["setup"], said) == (["set wet"], {})


def test_an_edit_to_one_copy_is_not_folded_away():
    document = json.loads(editor_json(s.load(s.two_tellings())))
    document["encounters"][2]["title"] = "No Rest"
    written, said = round_trip(s.load(document))
    assert [each["title"] for each in written["scenes"]] == ["Gate", "Home", "No Rest", "Lost"]
    assert "do not fold" in said["$.encounters"]


def test_an_editors_scripts_are_written_as_a_person_would():
    step = s.option(
        s.reaction("b", desirability=s.op("If Then", s.op("GTE", X, 0.2), 0.9, 0.1)),
        s.reaction("b", desirability=s.number(0.5)),
    )
    rivals = s.option(s.reaction("b", desirability=X), s.reaction("b", desirability=s.value("y", coefficient=-0.5)))
    effects = [s.nudge(0.25), s.assign(Y, s.op("Subtraction", Y, X)), s.assign(X, s.value("y", coefficient=3))]
    ending = s.encounter("b", gate=s.event("a", "a_1", "a_1_0"), spools=("later",))
    written, _ = round_trip(s.load(s.story(s.encounter("a", step, rivals, s.go("b", *effects)), ending, x=0.2)))
    outcomes = [each["outcomes"] for each in written["scenes"][0]["choices"]]
    assert [[each.get("when") for each in listed] for listed in outcomes[:2]] == [
        ["ann.x >= 0.2", None],
        ["highest(ann.x)", "highest(-0.5 * ann.y)"],
    ]
    assert outcomes[2][0]["effects"] == ["ann.x +0.25", "ann.y = ann.y - ann.x", "ann.x = 3 * ann.y unclamped"]
    assert (outcomes[1][0]["effects"], written["scenes"][1]["gate"]) == (["set a_1_0"], "chose a.2 and a_1_0")
    assert written["setup"] == ["unclamped nudges", "ann.x = 0.2", "bob.x = 0.2", "close later"]


def test_text_stays_text_and_what_changes_is_placed():
    tricky = "Say {if x} or {end}, {{else}."
    first, second = s.encounter("the gate!", s.go("wild", s.nudge(0.5)), s.go("wild")), s.encounter("2")
    first["text_script"] = first["options"][0]["text_script"] = s.text(tricky)
    first["options"][1]["reactions"][0]["text_script"] = s.text("")
    mood = s.op("If Then", s.op("GTE", X, 0.3), s.text("Warm."), s.text("Cold."))
    second["text_script"] = s.op("Concatenate", s.text("The end. "), mood)
    first["options"][0]["reactions"][0]["text_script"] = mood
    written, said = round_trip(s.load(s.story(first, second)))
    assert written["scenes"][1]["text"] == "The end.{if ann.x >= 0.3} Warm.{else} Cold.{end}"
    assert said["$.encounters"].endswith("'the gate!' to 'the_gate', '2' to 'x2'")
    assert "empty text" in said["$.encounters[0].options[1].reactions[0].text_script"]


def test_what_a_draft_cannot_say_is_reported_with_its_effect_on_play():
    later = s.encounter("b", s.go("end"))
    later["options"][0]["text_script"] = s.op("If Then", s.op("GTE", X, 0.3), s.text("Run."), s.text("Walk."))
    world = s.load(s.story(s.encounter("a", s.go("b", s.nudge(0.5))), later, s.encounter("end")))
    said = {found.path: found.message for found in to_draft(world).diagnostics}
    assert said["$.encounters[1].options[0].text_script"].endswith("so it is always 'Walk.'")
    assert said["$.encounters[1]"] == "the draft plays differently: the open choices are ['Walk.'], not ['Run.']"


def test_a_world_that_no_draft_can_hold_is_refused_with_the_cause():
    gate = s.op("Equals", s.op("If Then", s.event("a"), s.text("p"), s.text("q")), s.text("p"))
    with pytest.raises(na.NarrativeError, match="cannot be written as a draft: a condition compares texts"):
        to_draft(s.load(s.story(s.encounter("a", s.go("end", gate=gate)), s.encounter("end"))))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Calm +0.2", "Calm +0.21", "'ann/Calm' is 0.21"),
        ("Night falls", "Day breaks", "the scene reads"),
        ("So it goes", "So it went", "is answered"),
        ('"next": "lost"', '"next": "home"', "it comes to 'home', not 'lost'"),
        ('"text": "Run."', '"gate": "paid", "text": "Run."', "the open choices"),
    ],
)
def test_the_check_by_play_sees_each_kind_of_difference(old, new, words):
    source = json.dumps(s.two_tellings())
    world = na.load(source)
    scenes = {each.id: each.id.partition("~")[0] for each in world.encounters}
    assert (
        words in first_difference(world, na.load(source.replace(old, new)), scenes, {c: c for c in world.initial}).cause
    )
