import json
from itertools import product

import pytest
from jsonschema import Draft202012Validator

import narrative_assets as na
from narrative_assets.generation.configs import ConfigSpace
from narrative_assets.generation.procedural import write_draft
from narrative_assets.reading import read
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.drafts.schema import draft_json, draft_schema
from narrative_assets.storyworld.model import world_id
from narrative_assets.storyworld.schema import storyworld_schema
from narrative_assets.storyworld.writer import editor_json
from tests import stories as s


def scene(name, *choices, act="one", **keys):
    return {"id": name, "act": act, "title": name, "text": "Here you are.", "choices": list(choices), **keys}


def choice(*outcomes, **keys):
    return {"text": "Go.", "outcomes": [{"text": "You go.", **outcome} for outcome in outcomes], **keys}


def draft(*scenes, **keys):
    cast = [{"id": "ann", "name": "Ann"}, {"id": "bob", "name": "Bob"}]
    return {
        "title": "T",
        "about": "",
        "cast": cast,
        "axes": ["Warm"],
        "acts": ["two", "one"],
        "scenes": list(scenes),
        **keys,
    }


def procedural_drafts(count):
    space = ConfigSpace(SpaceSettings())
    return [write_draft(space.config(0, n), 0, space.catalogue) for n in range(count)]


def test_compiled_drafts_open_whole_and_play_alike_in_editor_and_page():
    for n, each in enumerate(procedural_drafts(30)):
        world = compile_draft(each)
        reading = read(editor_json(world))
        assert (reading.diagnostics, world_id(reading.world)) == ((), world_id(world))
        assert b'"coefficient":-' not in editor_json(world)
        if n < 3:
            Draft202012Validator(draft_schema()).validate(json.loads(draft_json(each)))
            Draft202012Validator(storyworld_schema()).validate(json.loads(editor_json(world)))


@pytest.mark.parametrize(("start", "sign"), list(product([0.2, 0.3, 0.4], [">=", ">", "<=", "<"])))
def test_the_first_outcome_whose_condition_holds_is_taken(start, sign):
    outcomes = [
        {"when": f"ann.Warm {sign} 0.3 and bob.Warm.ann <= 0"},
        {"when": "ann.Warm < -0.5 or ann.Warm > bob.Warm"},
        {},
    ]
    game = na.Game(s.load(draft(scene("a", choice(*outcomes)), setup=[f"ann.Warm = {start}"])))
    holds = {">=": start >= 0.3, ">": start > 0.3, "<=": start <= 0.3, "<": start < 0.3}[sign]
    assert game.choose("a_o0").reaction == ("a_o0_r0" if holds else "a_o0_r1")


def test_selection_goes_by_act_gate_and_priority():
    world = s.load(
        draft(
            scene("a", choice({"effects": ["open two", "bob.Warm.ann +0.5"]}), choice({}), choice({"next": "linked"})),
            scene("linked"),
            scene("plain"),
            scene("shut", gate="not seen a", priority="0.9"),
            scene("late", act="two", gate="active two", priority="bob.Warm.ann"),
        )
    )
    assert [s.replay(world, [f"a_o{n}"]).encounter for n in range(3)] == ["late", "plain", "linked"]
    assert s.replay(world, ["a_o0"]).state["bob/pWarm/ann"] == 0.5


def test_repeated_nudges_stay_within_the_bound():
    world = s.load(draft(scene("a", choice({"effects": ["ann.Warm +0.5"], "next": "a"}))))
    assert 0.98 < s.replay(world, ["a_o0"] * 60).state["ann/Warm"] <= 0.99


def test_every_fault_of_a_draft_is_reported_with_its_path():
    broken = choice({"effects": ["cat.Warm +0.1", "ann.Warm +5", "be nice"], "next": "b"}, gate="ann.Cold > 0")
    found = s.judge(draft(scene("a", broken, act="three"), scene("a"))).diagnostics
    outcome = "$.scenes[0].choices[0].outcomes[0]"
    assert {(d.code, d.path) for d in found} == {
        ("duplicate-id", "$.scenes"),
        ("unknown-reference", "$.scenes[0].act"),
        ("broken-link", f"{outcome}.next"),
        ("draft-expression", "$.scenes[0].choices[0].gate"),
        *(("draft-expression", f"{outcome}.effects[{n}]") for n in range(3)),
    }


def test_every_departure_from_the_schema_is_reported():
    verdict = s.judge(draft(scene("a b", {"text": "Go."}), cast="Ann"))
    assert {d.path for d in verdict.diagnostics} == {"$.cast", "$.scenes[0].id", "$.scenes[0].choices[0]"}
    assert (verdict.scores["valid_json"], verdict.scores["schema_valid"]) == (1, 0)


def without_prose(value):
    if isinstance(value, dict):
        prose = {"text", "title", "about", "storyworld_title"} | (
            {"value"} if isinstance(value.get("value"), str) else set()
        )
        return {key: "" if key in prose else without_prose(inner) for key, inner in value.items()}
    return list(map(without_prose, value)) if isinstance(value, list) else value


@pytest.mark.real
def test_a_draft_takes_at_most_a_fifth_of_the_tokens():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")

    def tokens(text):
        return len(
            tokenizer.tokenize(json.dumps(without_prose(json.loads(text)), separators=(",", ":")), verbose=False)
        )

    shares = [tokens(draft_json(each)) / tokens(editor_json(compile_draft(each))) for each in procedural_drafts(10)]
    print(f"draft tokens over editor tokens: mean {sum(shares) / len(shares):.3f}, worst {max(shares):.3f}")
    assert max(shares) <= 1 / 5
