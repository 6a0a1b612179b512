"""Drafts and their repair, raw files, passages, examples and injected text."""

import dataclasses
import functools
import json
import re
from pathlib import Path
from random import Random

import jsonschema
import msgspec
import pytest

import narrative_assets as na
from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.rollouts import evaluate
from narrative_assets.generation import passages, procedural, prompts
from narrative_assets.generation.catalogues import default_catalogue
from narrative_assets.generation.configs import Config, ConfigSpace, config_space, stored_configs
from narrative_assets.generation.procedural.library import library
from narrative_assets.generation.prompts import messages_for, strict_draft_schema
from narrative_assets.generation.retrieval import PassageRetriever
from narrative_assets.reading import load
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.writer import editor_json
from tests.models.provider import fails, says
from tests.stages import judge_batch

CONFIG = Config(0, "a mill", ("debt", "forgiveness"), ("Cold_Warm",), 3, 12, 2, 4, "hub", "wry")


@pytest.mark.parametrize("mode", ["draft", "raw"])
def test_every_field_of_a_config_changes_the_prompt(mode):
    other = Config(
        1, "a dam", ("debt", "pride"), ("Low_High",), 4, 13, 3, 5, "storylets", "grim", {"narrator": "a cat"}
    )
    changed = {
        name
        for name in Config.__struct_fields__
        if messages_for(msgspec.structs.replace(CONFIG, **{name: getattr(other, name)}), mode)
        != messages_for(CONFIG, mode)
    }
    assert changed == set(Config.__struct_fields__) - {"config_id"}


def test_the_schema_sent_is_strict():
    schema = strict_draft_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    for part in (schema, *schema["$defs"].values()):
        assert (part["type"], part["required"], part["additionalProperties"]) == (
            "object",
            [*part["properties"]],
            False,
        )
    assert not any(f'"{word}"' in json.dumps(schema) for word in ("default", "minLength", "plot"))


def test_the_prompts_example_plays_to_both_its_endings():
    world = load(prompts.WORKED_EXAMPLE)
    assert prompts.WORKED_EXAMPLE in messages_for(CONFIG)[0]["content"]
    assert na.explore(world).reachable == {"bank", "boat", "boat~2", "across", "caught"}
    codes = {found.code for found in na.judge(prompts.WORKED_EXAMPLE).diagnostics}
    assert not codes & {"unread-effect", "reaction-never-wins", "runs-out"}


def test_a_repair_round_shows_every_fault_and_where_it_stands():
    draft = json.loads(prompts.WORKED_EXAMPLE)
    draft["scenes"][0]["choices"][0]["outcomes"][0]["effects"] = [f"who{n}.Sly_Honest +0.1" for n in [*range(40), 0]]
    asked = prompts.repair_messages([], "", na.judge(json.dumps(draft)).diagnostics)[-1]["content"]
    assert all(f"'who{n}'" in asked for n in range(40)) and "effects[40]" in asked


def _first_draft(bench):
    return bench.good({"messages": messages_for(config_space(bench.store).config(0, 0))})


def test_a_rejected_draft_goes_back_with_its_diagnostics(bench):
    broken = _first_draft(bench).replace('"next":"', '"next":"no_', 1)
    bench.server.respond = lambda body, tries: says(bench.good(body) if len(body["messages"]) > 2 else broken)
    assert bench.generate(1) == 2
    first, second = bench.server.bodies
    assert first["response_format"]["json_schema"]["strict"]
    assert second["messages"][-2]["content"] == broken and "broken-link" in second["messages"][-1]["content"]
    judge_batch(bench.store, "0000")
    query = "SELECT repair, accepted, prompt FROM generations JOIN worlds USING (generation_id) ORDER BY attempt"
    prompt = msgspec.json.encode(messages_for(stored_configs(bench.store, "0000")[0])).decode()
    assert bench.rows(query) == [(0, False, prompt), (1, True, prompt)]
    assert bench.generate(1) == 0


def test_repairs_are_bounded_and_go_on_where_they_stopped(bench):
    bench.server.respond = lambda body, tries: fails(400) if len(bench.server.bodies) == 2 else says("{}")
    assert [bench.generate(1, repairs=rounds) for rounds in (2, 2, 2, 3, 1)] == [2, 2, 0, 1, 0]
    made = bench.rows("SELECT repair, status FROM generations ORDER BY attempt")
    assert made == [(0, "ok"), (1, "failed"), (1, "ok"), (2, "ok"), (3, "ok")]
    assert max(len(body["messages"]) for body in bench.server.bodies) == 4


def test_a_raw_file_is_judged_though_the_server_ignores_the_format(bench):
    file = editor_json(load(_first_draft(bench).encode())).decode()
    bench.server.respond = lambda body, tries: says(f"<think>A {{plan}}.</think>\n```json\n{file}\n```")
    bench.generate(1, mode="raw")
    judge_batch(bench.store, "0000")
    assert bench.server.bodies[0]["response_format"] == {"type": "json_object"}
    assert bench.rows("SELECT accepted, writer, model FROM worlds") == [(True, "openai", "m")]


def _passage(body, tries=0):
    order = body["messages"][-1]["content"]
    mark = f"Mark {body['seed']}"
    # Words of its own, since a scene loses what it repeats from earlier passages.
    rng = Random(body["seed"])
    words = " ".join("".join(rng.choices("bdfglmnprst", k=2)) + "ow" for _ in range(20))
    return says(mark if "title" in order[:20] else f"{mark} {words}.")


def _texts(value):
    if isinstance(value, dict):
        return [text for key, inner in value.items() for text in ([inner] if key in TEXTS else _texts(inner))]
    return [text for inner in value for text in _texts(inner)] if isinstance(value, list) else []


TEXTS = ("title", "about", "text")


def test_every_text_of_a_prose_world_is_the_models_and_knows_what_came_before(bench):
    bench.server.respond = _passage
    bench.generate(1, mode="prose")
    ((reply, prompt, tokens, copied),) = bench.rows(
        "SELECT reply, prompt, completion_tokens, copied_share FROM generations"
    )
    draft, asked = json.loads(reply), len(bench.server.bodies)
    tellings = {each.strip() for text in _texts(draft) for each in re.split(r"\{[^{}]*\}", text)} - {""}
    assert len(tellings) == asked and all(text.startswith("Mark") for text in tellings)
    assert (prompt, tokens, copied) == (None, 1000 * asked, 0)
    prompts = {body["seed"]: body["messages"][0]["content"] for body in bench.server.bodies}
    opening = draft["scenes"][0]
    choice = opening["choices"][0]
    told = prompts[int(choice["outcomes"][0]["text"].split()[1])]
    assert opening["text"] in told and choice["text"] in told and draft["cast"][1]["name"] in told
    assert "The story so far: Mark" in prompts[int(re.search(r"Mark (\d+)", draft["scenes"][1]["text"])[1])]


@pytest.mark.parametrize("plot", library(default_catalogue()).plots)
def test_prose_mode_works_with_every_plot(bench, monkeypatch, plot):
    packs = library(default_catalogue())
    only = packs._replace(plots={plot: packs.plots[plot]})
    monkeypatch.setattr(procedural, "plan_story", functools.partial(procedural.plan_story, packs=only))
    bench.server.respond = _passage
    assert bench.generate(1, mode="prose") == 1
    ((reply,),) = bench.rows("SELECT reply FROM generations")
    world = load(reply)
    options = [option for scene in world.encounters for option in scene.options]
    passages = [*world.encounters, *options, *(reaction for option in options for reaction in option.reactions)]
    assert json.loads(reply)["plot"] == plot
    assert all(re.fullmatch(r"Mark \d+ [a-z ]+\.", each.text.value) for each in passages)
    assert {outcome.kind for outcome in na.explore(world, 2000).outcomes} == {"ending"}


def test_each_passage_of_a_full_sized_plan_is_asked_for_once_and_after_what_it_follows():
    space = ConfigSpace(SpaceSettings())
    for number in range(12):
        plan = procedural.plan_story(space.config(0, number), 0, space.catalogue)
        slots = passages.slots_of(plan)
        places = {slot.key: place for place, slot in enumerate(slots)}
        assert sorted(slot.key for slot in slots) == sorted(procedural.word(plan))
        assert all(places[key] < places[slot.key] for slot in slots for key in slot.follows)


@pytest.mark.parametrize(
    ("answer", "status", "mended_by"),
    [
        (fails(400), "failed", {}),
        (says("..."), "unusable", {"repairs": 3}),
        (says("And so it", "length"), "truncated", {"passage_tokens": 400}),
    ],
)
def test_a_missing_passage_leaves_no_world_and_only_it_is_asked_again(bench, answer, status, mended_by):
    def is_summary(body):
        return body["messages"][-1]["content"].startswith("Sum up")

    bench.server.respond = lambda body, tries: answer if is_summary(body) else _passage(body)
    bench.generate(1, mode="prose")
    assert bench.rows("SELECT status, reply, error[:6] FROM generations") == [(status, None, "about:")]
    assert bench.generate(1, mode="prose") == 0
    bench.server.bodies.clear()
    bench.server.respond = _passage
    bench.generate(1, mode="prose", **mended_by)
    assert [is_summary(body) for body in bench.server.bodies] == [True] and bench.statuses() == {"ok": 1}
    assert len({bench.rows(f"SELECT sum(prompt_tokens) FROM {name}")[0] for name in ("requests", "generations")}) == 1


@pytest.mark.parametrize(
    ("kind", "reply", "truncated", "text"),
    [
        ("outcome", "<think>Hm.</think>Here it is:\n\nShe nods to you slowly. And th", True, "She nods to you slowly."),
        ("outcome", "<think>I am still thinking about it all.", True, None),
        ("outcome", "I'm sorry, but I cannot help with that.", False, None),
        ("outcome", "“Go,” she says. “And do not return.”", False, "“Go,” she says. “And do not return.”"),
        ("outcome", "Sure! Here it is:\nShe turns. She says:\n“Go now.”", False, "She turns. She says: “Go now.”"),
        ("outcome", "[THINK]Hm.[/THINK]She nods to you slowly.", False, "She nods to you slowly."),
        ("choice", '1. "Open the door."\n2. Shut it', True, "Open the door."),
        ("title", '**Title:** "Black Water".', False, "Black Water"),
        ("title", "The Long and", True, None),
        ("title", "The drowned mill, where nobody", True, "The drowned mill"),
        ("choice", "Reword as a command: go", False, None),
        ("outcome", "They agree, and look at you with new respect.", False, None),
    ],
)
def test_a_passage_is_cleaned_but_never_made_up(kind, reply, truncated, text):
    assert passages.usable_text(kind, reply, truncated) == text


def test_copying_is_counted_in_runs_of_four_words():
    assert passages.copied_share(["the mill is dark, and you run home"], ["Now the mill is dark. You run."]) == 0.5


@pytest.mark.parametrize("mode", ["draft", "raw", "prose"])
def test_examples_are_accepted_worlds_and_stay_the_same_as_the_corpus_grows(bench, mode):
    with pytest.raises(NarrativeError, match="accepted worlds"):
        bench.generate(1, mode=mode, examples=1)
    bench.generate(1, "0001", name="procedural")
    judge_batch(bench.store, "0001")
    bench.server.respond = _passage if mode == "prose" else bench.server.respond
    assert bench.generate(1, mode=mode, examples=1) == 1
    ((opening,),) = bench.rows("SELECT text FROM encounters WHERE is_start")
    assert opening[:30] in "".join(message["content"] for message in bench.server.bodies[0]["messages"])
    bench.generate(6, name="procedural")
    judge_batch(bench.store, "0000")
    assert bench.generate(1, mode=mode, examples=1) == 0


FILLER = "The road ran on beside the river. " * 7


def test_passages_are_retrieved_by_the_stems_of_the_themes(tmp_path):
    (tmp_path / "a.txt").write_text(f"{FILLER}\n\n{FILLER}\nShe paid her debts.\n\n{FILLER}")
    (tmp_path / "b.md").write_text(f'"Forgive me" {FILLER * 9}', encoding="utf-16")
    (tmp_path / "c.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0 debt")
    found = PassageRetriever([tmp_path]).passages_for(CONFIG)
    assert [Path(passage.source).name for passage in found] == ["a.txt:3", "b.md:1"]
    assert len(found[1].text.split()) == 120
    assert PassageRetriever([tmp_path]).passages_for(msgspec.structs.replace(CONFIG, themes=("zeal", '"*'))) == []
    for bad, words in ((tmp_path / "gone.txt", "Cannot read"), (tmp_path / "c.png", "Cannot inject")):
        with pytest.raises(NarrativeError, match=words):
            PassageRetriever([bad])


@pytest.mark.parametrize("mode", ["draft", "prose"])
def test_an_injected_passage_reaches_the_prompt_with_its_source_recorded(bench, mode):
    theme, notes = config_space(bench.store).config(0, 0).themes[0], bench.home / "notes.txt"
    notes.write_text(f"{FILLER}\n\nA heron knows nothing of {theme}.")
    bench.server.respond = _passage if mode == "prose" else bench.server.respond
    bench.generate(1, mode=mode, inject=["notes.txt"])
    assert "A heron knows" in str(bench.server.bodies[0]) and "beside the river" not in str(bench.server.bodies[0])
    assert bench.rows("SELECT injected FROM generations") == [([f"{notes}:3"],)]
    assert bench.generate(1, mode=mode, inject=["notes.txt"]) == 0
    notes.write_text(f"A crow knows all of {theme}.")
    assert bench.generate(1, mode=mode, inject=["notes.txt"]) == 1


def test_a_large_run_judges_its_drafts_in_other_processes(bench):
    bench.store = dataclasses.replace(bench.store, settings=msgspec.structs.replace(bench.store.settings, workers=2))
    bench.server.respond = lambda body, tries: says(bench.good(body) if len(body["messages"]) > 2 else "No.")
    assert bench.generate(100) == 200
    assert "no-json" in bench.server.bodies[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("mode", ["draft", "raw", "prose"])
def test_a_changed_prompt_is_a_new_recipe_and_a_new_evaluation(bench, monkeypatch, mode):
    bench.server.respond = _passage if mode == "prose" else bench.server.respond
    first = (bench.generate(1, mode=mode), evaluate(bench.store, bench.writer(mode=mode), 1, 1))
    module = passages if mode == "prose" else prompts
    monkeypatch.setattr(module, "turn", lambda role, content: {"role": role, "content": f"{content} "})
    bench.server.bodies.clear()
    assert bench.generate(1, mode=mode) == first[0] == 1 and bench.server.bodies
    assert evaluate(bench.store, bench.writer(mode=mode), 1, 1) != first[1]
    assert bench.rows("SELECT count(DISTINCT recipe) FROM evaluations") == [(2,)]
