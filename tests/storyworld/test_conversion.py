import json
import random

import pytest
from jsonschema import Draft202012Validator

import narrative_assets as na
from narrative_assets.conversion import convert
from narrative_assets.engine.reference import ReferenceGame
from narrative_assets.reading import read
from narrative_assets.storyworld.schema import storyworld_schema
from narrative_assets.storyworld.writer import editor_document
from tests import stories as s

EDITOR = Draft202012Validator(storyworld_schema())


def assert_converts(world, plays=5):
    """The result needs no repair, and plays the same choices to the same reactions and encounters."""
    result = convert(world)
    reading = read(result.data)
    assert {d.code for d in reading.diagnostics} <= {"clamped-constant", "ignored-key"}
    assert reading.world.start is None
    rng = random.Random(0)
    for _ in range(plays):
        old, new = na.Game(world), ReferenceGame(reading.world)
        for _ in range(150):
            assert old.encounter == (new.encounter and new.encounter.id)
            assert old.open_options == [option.id for option in new.open_options()]
            if not old.open_options:
                break
            option = rng.choice(new.open_options())
            assert old.choose(option.id).reaction == new.choose(option).id
    return result


def test_the_schema_is_valid_and_tells_the_editors_format_from_a_dialect():
    Draft202012Validator.check_schema(storyworld_schema())
    assert EDITOR.is_valid(s.cistern())
    assert not EDITOR.is_valid(s.one_step(s.assign(s.value(), s.op("Addition", s.value(), 0.1))))
    assert not EDITOR.is_valid(s.one_step(s.assign(s.value(), s.op("Nudge", True, 0.1))))
    assert not EDITOR.is_valid({key: value for key, value in s.cistern().items() if key != "sweepweave_version"})


@pytest.mark.parametrize("path", s.CASES, ids=lambda path: path.stem)
def test_an_editor_file_survives_a_round_trip(path):
    document = json.loads(path.read_text())["world"]
    document["encounters"][0]["authors_note"] = {"kept": [1, 2]}
    assert editor_document(s.load(document)) == document


def test_a_file_that_plays_alike_everywhere_is_not_changed():
    document = s.cistern()
    document["encounters"][0]["authors_note"] = {"kept": [1, 2]}
    result = convert(s.load(document))
    assert (json.loads(result.data), result.diagnostics) == (document, ())


def test_foreign_arithmetic_is_lowered_exactly():
    for seed in range(200):
        world = s.load(s.random_story(seed, foreign=True))
        result = assert_converts(world, plays=2)
        assert result.diagnostics == (), seed
        old, new = na.Game(world), na.Game(na.load(result.data))
        for _ in range(10):
            if old.open_options:
                new.choose(old.choose(old.open_options[-1]).option)
        assert old.state.items() <= new.state.items(), seed
        if seed < 10:
            EDITOR.validate(json.loads(result.data))


def test_a_product_of_two_values_is_converted_and_reported():
    world = s.load(s.one_step(s.assign(s.value(), s.op("Multiplication", s.value(), s.value("x", "bob"))), x=0.3))
    result = assert_converts(world)
    assert s.replay(na.load(result.data), ["a_0"]).state["ann/x"] == pytest.approx(0.09, abs=1e-15)
    assert ["last digit" in found.message for found in result.diagnostics] == [True]


def test_undeclared_values_are_declared_and_stay_apart():
    cells = [("x", "cat"), ("z", "ann"), ("z", "ann", "bob"), ("pX", "ann"), ("pX", "ann", "dog"), ("x", "ann", "bob")]
    result = assert_converts(s.load(s.one_step(*(s.nudge((n + 1) / 10, *cell) for n, cell in enumerate(cells)))))
    EDITOR.validate(json.loads(result.data))
    moved = [value for value in s.replay(na.load(result.data), ["a_0"]).state.values() if value]
    assert sorted(moved) == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])


@pytest.mark.parametrize("rival", [s.number(0.99), s.value(coefficient=9)])
@pytest.mark.parametrize("spools", [[], ["later"], ["main"]])
def test_an_assumed_start_is_kept(rival, spools):
    first = s.encounter("a", s.go("wild"), gate=False, spools=spools)
    document = s.story(s.encounter("end", desirability=rival), first, x=0.5)
    del first["options"][0]["visibility_script"]
    assert na.Game(na.load(assert_converts(s.load(document)).data)).encounter == "a"


def test_what_is_replaced_is_reported():
    result = convert(s.load(s.cistern() | {"css_theme": "noir"}))
    assert json.loads(result.data)["css_theme"] == "lilac"
    assert [(d.path, "'noir'" in d.message) for d in result.diagnostics] == [("$.css_theme", True)]


def test_every_public_world_plays_and_converts_or_has_its_fault_named(public_worlds):
    readings = {path.stem: read(path.read_bytes()) for path in sorted(public_worlds.glob("*.json"))}
    assert {name: reading.diagnostics[0].code for name, reading in readings.items() if reading.world is None} == {
        "macbeth_storyworld_v2": "no-reactions",
        "raw_storyworld": "not-a-storyworld",
        "the_usual_suspects_base": "not-a-storyworld",
    }
    for reading in readings.values():
        if reading.world is not None:
            assert not [d for d in assert_converts(reading.world).diagnostics if "another way" in d.message]
