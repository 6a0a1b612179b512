"""Facts, choices, beliefs and variants, each checked by playing."""

import json
import random
from itertools import product

import pytest

import narrative_assets as na
from narrative_assets.reading import read
from narrative_assets.storyworld.drafts.parsing import parse_draft
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import world_id
from narrative_assets.storyworld.writer import editor_json
from tests import stories as s
from tests.storyworld.random_drafts import RandomDraft
from tests.storyworld.test_drafts import choice, draft, procedural_drafts, scene
from training.generator.canonical_ids import with_canonical_ids

OUTCOME = "$.scenes[0].choices[0].outcomes[0]"


def played(document, *picks):
    game = na.Game(s.load(document))
    for pick in picks:
        game.choose(game.open_options[pick])
    return game


def follow(story, world, rng):
    """Play the world and the interpreter side by side."""
    game, play, here = na.Game(world), story.start(), story.scenes["s0"]
    for _ in range(10):
        assert game.text == (here.tell(play) if here else "")
        if not here:
            return
        play.seen.add(here.name)
        offered = [each for each in here.choices if each.gate(play)]
        assert list(map(game.option_text, game.open_options)) == [each.name for each in offered]
        if not offered:
            return
        pick = rng.randrange(len(offered))
        play.chosen.add(offered[pick].name)
        outcome = next(each for each in offered[pick].outcomes if each.when(play))
        assert game.choose(game.open_options[pick]).text == outcome.tell(play)
        for effect in outcome.effects:
            effect(play)
        here = story.scenes[outcome.next] if outcome.next else story.selected(play)


@pytest.mark.parametrize("seed", range(30))
def test_a_random_draft_plays_as_it_reads_also_saved_and_with_canonical_ids(seed):
    story, rng = RandomDraft(seed), random.Random(seed)
    world = s.load(story.document)
    saved = read(editor_json(world))
    assert (saved.diagnostics, world_id(saved.world)) == ((), world_id(world))
    for each in (world, na.load(draft_json(with_canonical_ids(parse_draft(story.document))))):
        for _ in range(4):
            follow(story, each, rng)


@pytest.mark.parametrize("truths", list(product([False, True], repeat=3)))
def test_not_binds_before_and_before_or(truths):
    x, y, z = truths
    setup = [
        f"{word} {fact}" for fact, truth in zip("xyz", truths, strict=True) for word in ("set", "clear")[: 2 - truth]
    ]
    text = "So{if x or not y and z}A{end}{if (x or not y) and z}B{end}"
    shown = played(draft(scene("a", choice({}), text=text), setup=setup)).text
    assert shown == "So" + "A" * (x or (not y and z)) + "B" * ((x or not y) and z)


def test_a_linked_scene_is_told_by_the_value_that_the_linking_outcome_leaves():
    choices = [choice({"effects": [f"bob.Warm {change}"], "next": "b"}) for change in ("+0.2", "+0.1", "-0.4")]
    ending = scene("b", text="Bob {if bob.Warm >= 0.35}smiles{elif bob.Warm < 0}leaves{else}waits{end}.")
    story = draft(scene("a", *choices), ending, setup=["bob.Warm = 0.2"])
    assert [played(story, n).text for n in range(3)] == ["Bob smiles.", "Bob waits.", "Bob leaves."]


def test_beliefs_of_either_order_move_toward_the_truth():
    effects = ["bob.Warm.ann toward truth", "ann.Warm.bob.ann toward truth 1", "ann.Warm.ann toward truth 0.25"]
    state = played(draft(scene("a", choice({"effects": effects})), setup=["ann.Warm = 0.8"]), 0).state
    cells = ("bob/pWarm/ann", "ann/ppWarm/bob/ann", "ann/pWarm/ann")
    assert [state[cell] for cell in cells] == pytest.approx([0.4, 0.4, 0.2])


@pytest.mark.parametrize(
    ("text", "shown"), [("A {key} and an {end}.", "A {key} and an {end}."), ("{{if x} {if seen a}no{end}", "{if x}")]
)
def test_braces_that_are_no_tags_stay_text(text, shown):
    assert played(draft(scene("a", choice({}), text=text))).text == shown


@pytest.mark.parametrize(
    ("who", "axis", "fact", "place"),
    [
        ("jürgen", "Gefühllos_Mitfühlend", "gestoßen", "Fähre"),
        ("花子", "冷淡_親切", "かぎ", "渡し場"),
        ("सीता", "कठोर_दयालु", "चाबी", "नदी"),
    ],
)
def test_ids_may_be_in_any_alphabet(who, axis, fact, place):
    first = scene(place, choice({"effects": [f"{who}.{axis}.ann +0.3", f"set {fact}"]}, id=fact), act=place)
    gate = f"{who}.{axis}.ann > 0.2 and {fact} and seen {place} and chose {fact}"
    cast = [{"id": "ann", "name": "Ann"}, {"id": who, "name": who}]
    story = draft(first, scene("end", act=place, gate=gate), cast=cast, axes=[axis], acts=[place])
    assert played(story, 0).encounter == "end"
    assert played(json.loads(draft_json(with_canonical_ids(parse_draft(story)))), 0).encounter == "s1"


def test_a_priority_scores_alike_as_a_number_and_as_a_string():
    numeric = json.loads((s.DATA / "reward" / "numeric-priority.json").read_text())
    assert any(isinstance(each.get("priority"), int | float) for each in numeric["scenes"])
    twin = numeric | {"scenes": [each | {"priority": str(each.get("priority", ""))} for each in numeric["scenes"]]}
    assert s.judge(numeric) == s.judge(twin) and s.judge(numeric).scores["schema_valid"] == 1


def test_a_null_is_a_key_that_was_left_out():
    nulls = choice({"when": None, "effects": None, "next": None}, gate=None, id=None)
    story = draft(scene("a", nulls, gate=None, priority=None), setup=None)
    assert world_id(s.load(story)) == world_id(s.load(draft(scene("a", choice({})))))
    assert [each.code for each in s.judge(story | {"title": None}).diagnostics] == ["draft-schema"]


def test_faults_of_shape_and_of_expression_come_together():
    broken = choice({"when": "cat.Cold > 0 and lied", "text": "{if seen a}So.", "effects": [3]}, gate="chose a.9")
    found = s.judge(draft(scene("a", broken, colour="red"), scene("b c", gate="(seen a"))).diagnostics
    assert sorted((each.code, each.path) for each in found) == [
        ("draft-expression", "$.scenes[0].choices[0].gate"),
        ("draft-expression", f"{OUTCOME}.text"),
        *[("draft-expression", f"{OUTCOME}.when")] * 3,
        ("draft-expression", "$.scenes[1].gate"),
        ("draft-schema", "$.scenes[0]"),
        ("draft-schema", f"{OUTCOME}.effects[0]"),
        ("draft-schema", "$.scenes[1].id"),
    ]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"text": "So{else}."}, None),
        ({"text": "{if seen a}A{else}B{else}C{end}"}, "no {if"),
        ({"text": "{if ann.Warm > 0}A{end}"}, "add an {else}"),
        ({"text": "So" + "".join(f"{{if ann.Warm > 0.{n}}}A{{end}}" for n in range(5))}, "more than 16"),
        ({"text": "So{if ann.Warm > 0}A{elif }B{end}"}, "needs a condition"),
        ({"when": "(" * 30 + "seen a" + ")" * 30}, "nested"),
        ({"when": "at least 2 of (x)", "effects": ["set x"]}, "never hold"),
        ({"effects": ["ann.Warm toward truth"]}, "only a belief"),
    ],
)
def test_a_fault_names_its_cause(keys, words):
    found = [each.message for each in read(json.dumps(draft(scene("a", choice(keys))))).diagnostics]
    assert [words in message for message in found] == ([True] if words else [])


def warnings(story, *codes):
    return {
        (each.code, path, each.count)
        for each in s.judge(story).diagnostics
        for path in each.paths
        if each.code in codes
    }


def test_warnings_point_into_the_draft_and_are_given_once_for_all_copies():
    never = "ann.Warm > 0.5"
    outcomes = [{"when": "key"}, {"when": never, "text": "So{if chose a.1}A{end}"}, {"effects": ["bob.Warm +0.1"] * 2}]
    story = draft(
        scene("a", choice({"effects": ["set key"]}), choice({})),
        scene("b", choice({}, gate="key"), choice(*outcomes), choice({}, gate=never), text="{if key}A{else}B{end}"),
        scene("shut", gate=never, text="{if key}A{else}B{end}"),
        scene("end", text=f"{{if {never}}}A{{else}}B{{end}}"),
    )
    assert warnings(story, "unreachable-encounter", "gate-never-opens", "reaction-never-wins", "unread-effect") == {
        ("unreachable-encounter", "$.scenes[2]", 1),
        ("gate-never-opens", "$.scenes[2]", 1),
        ("gate-never-opens", "$.scenes[1].choices[2]", 1),
        ("reaction-never-wins", "$.scenes[1].choices[1].outcomes[1]", 1),
        ("unread-effect", "$.scenes[1].choices[1].outcomes[2].effects[0]", 1),
    }


def test_every_path_of_a_verdict_is_in_the_draft():
    for seed in range(15):
        document = RandomDraft(seed).document
        for path in (path for each in s.judge(document).diagnostics for path in each.paths):
            part = document
            for key in path.replace("[", ".").replace("]", "").split(".")[1:]:
                part = part[int(key) if key.isdecimal() else key]
            assert part


def test_a_saved_world_earns_what_its_draft_earns():
    for each in map(draft_json, procedural_drafts(4)):
        ours, saved = na.judge(each), na.judge(editor_json(na.load(each)))
        assert (saved.reward, saved.scores, saved.accepted) == (ours.reward, ours.scores, ours.accepted)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("drafts/development/dragon.json", "c7a7f1db6d12195c"),
        ("drafts/development/mutiny.json", "fafa0b9fd49d226c"),
        ("drafts/held-out/molar.json", "1122de4b5ac56d64"),
        ("reward/fixed-world.json", "d54f2cf5ebca0923"),
        ("reward/shuffled.json", "a49093706336c371"),
    ],
)
def test_a_draft_of_the_first_release_keeps_its_world_id(name, expected):
    assert world_id(na.load(s.DATA / name)) == expected
