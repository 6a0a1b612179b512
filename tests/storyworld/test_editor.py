import json
import random

import pytest

import narrative_assets as na
from narrative_assets.conversion import convert
from narrative_assets.engine.reference import ReferenceGame, evaluate
from narrative_assets.generation import procedural
from narrative_assets.generation.configs import ConfigSpace
from narrative_assets.reading import read
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.writer import editor_document
from tests import stories as s
from tests.stories import encounter, go, nudge, number, op, option, reaction, story, text, value
from tests.storyworld import sweepweave_model as model

FAULTS = s.DATA / "editor"
END = encounter("end", gate=False)


def our_transcript(world, seed, turns):
    game, rng, seen = ReferenceGame(world), random.Random(seed), []
    while game.encounter and len(seen) < 2 * turns:
        options, before = game.open_options(), set(game.state.occurred)
        seen.append(
            (game.encounter.id.partition("~")[0], [evaluate(e.text, game.state) for e in (game.encounter, *options)])
        )
        if not options:
            break
        taken = game.choose(rng.choice(options))
        # A reaction's text comes before the next encounter.
        now = game.state.occurred
        game.state.occurred = {event for event in now if event in before or event[0] != "encounter"}
        seen.append((taken.id.partition("~")[0], evaluate(taken.text, game.state)))
        game.state.occurred = now
    return seen


def plays_alike(world, document, plays=3, turns=60):
    """Whether the model plays the document as we play the world: as it is, after a Save, and in the page."""
    try:
        after_save = model.saved(document)
        players = ((model.Editor, document), (model.Editor, after_save), (model.Page, after_save))
        for seed in range(plays):
            expected = our_transcript(world, seed, turns)
            if any(model.transcript(player(file), seed, turns) != expected for player, file in players):
                return False
    except model.Crash:
        return False
    return True


def converted(world, **effort):
    result = convert(world)
    assert result.diagnostics == ()
    assert not {d.code for d in read(result.data).diagnostics} - {"clamped-constant", "ignored-key"}
    document = json.loads(result.data)
    assert plays_alike(world, document, **effort)
    return document


@pytest.mark.parametrize("path", sorted(FAULTS.glob("*.json")), ids=lambda path: path.stem)
def test_a_file_that_fails_in_the_editor_or_its_page_plays_alike_once_converted(path):
    world = na.load(path)
    assert not plays_alike(world, json.loads(path.read_text()), plays=8)
    converted(world, plays=8)


def test_the_model_replays_the_editors_recordings_and_their_conversions_play_alike():
    for path in s.CASES:
        document = json.loads(path.read_text())["world"]
        world = s.load(document)
        assert model.transcript(model.Editor(document), 0, 30) == our_transcript(world, 0, 30), path.stem
        converted(world, turns=30)


def with_varying_texts(document, seed):
    rng = random.Random(seed)
    options = s.options_of(document)
    gates = [each["visibility_script"] for each in options] + [
        e["acceptability_script"] for e in document["encounters"]
    ]
    tests = [*gates, op("GT", value(), 0.1), s.event("e1"), s.event("e0", "e0_0"), s.event("e0", "e0_0", "e0_0_0")]

    def either(mark):
        return op("If Then", rng.choice(tests), text(f"{mark} yes. "), text(f"{mark} no. "))

    for each in (*document["encounters"], *options, *s.reactions_of(document)):
        if rng.random() < 0.15:
            each["text_script"] = op("Concatenate", either("A"), rng.choice([text("."), text("!"), either("B")]))
    return document


def test_random_worlds_play_alike_once_converted():
    for seed in range(60):
        document = s.random_story(seed, foreign=seed % 3 == 0, loops=seed % 4 > 0)
        converted(s.load(with_varying_texts(document, seed) if seed % 2 else document), plays=2, turns=10)


@pytest.mark.parametrize("count", [4, pytest.param(50, marks=pytest.mark.real)])
def test_a_generated_world_is_left_as_it_is(count):
    space = ConfigSpace(SpaceSettings())
    for n in range(count):
        world = compile_draft(procedural.write_draft(space.config(0, n), 0, space.catalogue))
        assert converted(world, plays=5) == editor_document(world), n


@pytest.mark.parametrize(("largest", "plays"), [(20, 2), pytest.param(1000, 20, marks=pytest.mark.real)])
def test_public_worlds_play_alike_once_converted(public_worlds, largest, plays):
    worlds = {path.stem: read(path.read_bytes()).world for path in public_worlds.glob("*.json")}
    for name, world in worlds.items():
        if world is not None and len(world.encounters) <= largest:
            assert plays_alike(world, json.loads(convert(world).data), plays, turns=150), name


def fork(test, *effects, x=0):
    """After the effects, a reaction whose desirability is an If Then leads to `yes` or to `no`."""
    ways = option(reaction("no"), reaction("yes", desirability=op("If Then", test, 0.5, -0.5)))
    scenes = encounter("a", go("b", *effects)), encounter("b", ways), encounter("yes"), encounter("no")
    return story(*scenes, x=x)


@pytest.mark.parametrize("name", ["GT", "GTE", "LT", "LTE", "Equals"])
def test_if_then_tells_apart_neighbouring_floats(name):
    for x, threshold in ((0.3, 0.3), (0.1 + 0.2, 0.3), (0.3, 0.1 + 0.2), (0, 0), (1e-50, 0), (-1e-50, 0)):
        converted(s.load(fork(op(name, value(), threshold), x=x)), plays=1)


ASLEEP = s.pointer("Spool Status Pointer", spool="later", negated=True)
WAKE = {"effect_type": "Spool Effect", "Set": "later", "to": ASLEEP}
WORD = op("If Then", op("GT", value(), 0), text("up"), text("down"))
LOOP = [go("a"), go("a"), go("end", gate=s.event("a", "a_0"))]
SECOND = encounter("b", go("end", gate=s.event("a", None, "a_0_1")))
ROUNDED = s.assign(value(), op("Blend", value(), 0.2, 0.4))


def gated(test, *effects, x=0):
    return story(encounter("a", go("b", *effects)), encounter("b", go("end", gate=test)), END, x=x)


@pytest.mark.parametrize(
    "document",
    [
        pytest.param(gated(op("GT", op("Desideratum", value(), 0.2), 0.7)), id="Desideratum"),
        pytest.param(gated(op("Equals", True, op("GT", value(), 0)), nudge(0.1)), id="Equals of conditions"),
        pytest.param(gated(op("Equals", WORD, text("up")), nudge(0.1)), id="Equals of texts"),
        pytest.param(gated(op("If Then", op("GT", value(), 0), False, True)), id="If Then of conditions"),
        pytest.param(gated(ASLEEP), id="negated spool"),
        pytest.param(gated(op("GT", value(), 0), s.assign(value(coefficient=-1), number(0.2))), id="target"),
        pytest.param(gated(op("GT", value(), 0.99), nudge(0.9), nudge(0.95)), id="Nudge past the bound"),
        pytest.param(gated(op("GT", op("Nudge", value(), value()), 0.99), x=0.95), id="Nudge by a value"),
        pytest.param(gated(op("GTE", value(), 0.23), ROUNDED, x=0.3), id="rounding of Blend"),
        pytest.param(story(encounter("a", option(reaction("b"), reaction("b"))), SECOND, END), id="half an event"),
        pytest.param(fork(s.event("b", "b_0")), id="the option being chosen"),
        pytest.param(fork(s.event("a")), id="If Then on an event"),
        pytest.param(fork(ASLEEP, WAKE, WAKE, WAKE), id="If Then on a spool"),
        pytest.param(story(encounter("a", *LOOP), END), id="a choice at an earlier visit"),
    ],
)
def test_each_disputed_node_is_rewritten(document):
    for n, each in enumerate(document["encounters"]):
        each["creation_index"] = n
    world = s.load(document)
    assert not plays_alike(world, document)
    converted(world)


def test_a_long_chain_of_conditions_stays_shallow():
    steps = [part for n in range(60) for part in (op("LT", value(), n / 100), n / 200)]
    converted(s.load(gated(op("GTE", op("If Then", *steps, 0.9), 0.19), x=0.37)), plays=1)


def test_what_is_too_large_to_rewrite_is_named():
    nested = value()
    for _ in range(30):
        nested = op("If Then", op("GT", nested, 0.1), value(), 0.2)
    document = gated(op("GT", nested, 0)) | {"about_text": WORD}
    first = document["encounters"][0]
    parts = (op("If Then", op("GT", value(), n / 10), text("a"), text("b")) for n in range(5))
    first["text_script"], first["options"][0]["text_script"] = op("Concatenate", *parts), text("Type </script>.")
    result = convert(s.load(document))
    assert {(d.code, d.path) for d in result.diagnostics} == {
        ("editor-disagrees", "$.encounters[0].text_script"),
        ("editor-disagrees", "$.encounters[1].options[0].visibility_script"),
        ("conversion-changes", "$.encounters[0].options[0].text_script"),
        ("conversion-changes", "$.about_text"),
    }
    assert json.loads(result.data)["about_text"] == text("down")


@pytest.mark.parametrize("name", ["Equals", "Desideratum", "Nudge"])
def test_deep_nesting_is_rewritten_or_named(name):
    for depth in (3, 14, 40):
        nested = op("GT", value(), 0) if name == "Equals" else value(coefficient=2)
        for _ in range(depth):
            nested = op(name, True if name == "Equals" else value(), nested)
        world = s.load(gated(nested if name == "Equals" else op("GT", nested, 0), x=0.6))
        result = convert(world)
        if depth == 3 or not result.diagnostics:
            converted(world, plays=1)
        assert {d.path for d in result.diagnostics} <= {"$.encounters[1].options[0].visibility_script"}


def test_a_version_that_the_editor_refuses_is_replaced():
    result = convert(s.load(s.cistern() | {"sweepweave_version": "0.1.10"}))
    assert json.loads(result.data)["sweepweave_version"] == "0.1.9"
    assert [d.path for d in result.diagnostics] == ["$.sweepweave_version"]


def test_creation_times_that_run_backwards_do_not_reorder_the_story():
    document = story(*(encounter(name, go("wild")) | {"creation_time": 9 - n} for n, name in enumerate("abc")))
    assert not plays_alike(s.load(document), document)
    converted(s.load(document))


@pytest.mark.parametrize(("low", "paths"), [(-0.5, ["$.encounters[1].options[0]"]), (-0.49, [])])
def test_check_names_an_option_that_has_no_reaction_above_minus_one(low, paths):
    choice = option(
        reaction("end", desirability=value(coefficient=2)), reaction("end", desirability=value(coefficient=3))
    )
    document = story(encounter("a", go("b"), go("b", s.assign(value(), number(low)))), encounter("b", choice), END)
    assert [d.path for d in s.judge(document).diagnostics if d.code == "editor-fails"] == paths
    converted(s.load(document), plays=6)


def test_no_advice_recommends_if_then():
    found = na.judge((FAULTS / "convert-adds-if-then.json").read_text()).diagnostics
    assert ["If Then" in d.fix for d in found if d.code == "script-coerced"] == [False]


@pytest.mark.parametrize(("threshold", "blamed"), [(0.5, False), (0.75, True), (0.9, False)])
def test_addition_is_blamed_only_where_it_would_reach_the_ending(threshold, blamed):
    ending = encounter("end", gate=op("GTE", value(), threshold))
    document = story(encounter("a", go("wild", nudge(0.4), nudge(0.4))), ending)
    assert ("nudge-as-addition" in s.codes(document)) == blamed


def test_an_exported_page_is_read():
    reading = read((FAULTS / "exported-page.html").read_bytes())
    assert (reading.diagnostics, reading.world.title) == ((), "The Ferry")
    assert s.replay(reading.world, ["bank_o0"]).state["Ana/T"] == 0.3
    assert s.load(reading.document) == reading.world


def test_a_page_plays_as_the_file_that_it_was_exported_from():
    for seed in range(20):
        document = s.random_story(seed)
        document["encounters"][0]["text_script"] = text("One.\nTwo.")
        for node in model.nodes(document["encounters"]):
            if node.get("pointer_type") == "Event Pointer":
                node.update(encounter="e0", option=node["option"] or (node["reaction"] and "e0_0"))
        for n, each in enumerate(document["encounters"]):
            each["creation_index"] = n
        document["characters"][0]["name"] = "The Captain" if seed % 2 else "Ann"
        world, again = s.load(document), read(model.exported(document)).playable()
        assert (our_transcript(again, 0, 20), again.initial) == (our_transcript(world, 0, 20), world.initial), seed


def test_a_page_keeps_the_order_of_its_spools():
    page = model.exported(story(*(encounter(name, go("wild")) for name in "abc")))
    reordered = page.replace('["a", "b", "c"]', '["b", "c", "a"]')
    assert [e.id for e in read(reordered).world.encounters] == ["b", "c", "a"]


@pytest.mark.parametrize(
    ("page", "code"),
    [
        ('<html><script type="text/javascript" src="storyworld_data.js"></script></html>', "exported-page"),
        ('<html><script>var storyworld_data = {"characters": [{"name": "A', "truncated-json"),
        (model.exported(s.one_step(nudge(0.1))).replace('"character": 0', '"character": 7'), "script-type"),
        (
            model.exported(story(*(encounter(n, go("wild"), spools=("main", "later")) for n in "ab"))).replace(
                '["a", "b"]', '["b", "a"]', 1
            ),
            "exported-page",
        ),
    ],
    ids=["no data", "cut off", "no such character", "two orders"],
)
def test_a_page_that_cannot_be_read_has_its_cause_named(page, code):
    assert read(page).diagnostics[0].code == code
