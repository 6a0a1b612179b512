"""The `scenes` mode: the graph that code holds together, and what is sent back or bought again."""

import asyncio
import json
import re
from itertools import pairwise
from random import Random

import jsonschema
import pytest
from msgspec.structs import replace

import narrative_assets as na
from narrative_assets.generation.configs import Config, ConfigSpace, brief_of
from narrative_assets.generation.scenes import wording
from narrative_assets.generation.scenes.author import Author
from narrative_assets.generation.scenes.forms import BadReply, Field, read_form, schema_of
from narrative_assets.generation.scenes.interview import Answer, Interview
from narrative_assets.generation.scenes.outline import invent_outline, invent_premise
from narrative_assets.generation.writers import scenes
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import scene_of
from tests.models.novelist import fill, form_of, novelist, paragraph
from tests.models.provider import fails, says
from tests.stages import judge_batch

FORK = Config(0, "a mill", ("debt", "pride"), ("Cold_Warm", "Timid_Bold"), 3, 8, 2, 3, "branch-and-merge", "wry")


def written(config, change=lambda text: text, sentences=1):
    """Gives the draft, and each question with its reply."""
    rng, asked = Random(config.config_id), {}

    async def send(question, tries):
        if question.schema:
            values = fill(question.schema["properties"], rng, sentences)
            jsonschema.validate(values, question.schema)
            reply = json.dumps(values)
        else:
            reply = paragraph(question.messages, rng, 5 * sentences)
        asked[question.key] = question
        return Answer(change(reply))

    async def write():
        templates = wording.todays_wording()
        interview = Interview(config, templates, templates["system"], send, 3)
        premise = await invent_premise(interview, "")
        author = Author(interview, premise, await invent_outline(interview, premise))
        await author.write_all()
        return author.draft

    return asyncio.run(write()), asked


@pytest.mark.parametrize("number", range(2, 12, 2))
def test_whatever_the_model_chooses_the_story_has_its_sizes_and_every_gate_can_be_earned(number):
    config = ConfigSpace(SpaceSettings(max_encounters=18)).config(5, number)
    draft, _ = written(config)
    verdict = na.judge(draft_json(draft), brief_of(config))
    faults = {"size-mismatch", "axis-unused", "no-real-choice", "absent-character", "runs-out"}
    # Two endings turn on a single condition, which most choices of a long story cannot reach.
    faults |= {"low-impact"} if config.endings > 2 else set()
    assert not faults & {found.code for found in verdict.diagnostics}
    assert (verdict.metrics["reached_share"], verdict.scores["secret_paths"]) == (1, 1)
    odds = dict.fromkeys((scene.id for scene in draft.scenes if not scene.choices), 0.0)
    for outcome in na.explore(compile_draft(draft)).outcomes:
        odds[scene_of(outcome.encounter)] += outcome.probability
    assert min(odds.values()) > 0.3 / config.endings


def test_a_scene_is_told_the_outline_and_only_the_choices_that_every_arriving_play_has_made():
    draft, asked = written(FORK)
    first, second = (choice.outcomes[0].text for choice in draft.scenes[0].choices)
    told = {key: question.messages[1]["content"] for key, question in asked.items()}
    assert [(first in told[key], second in told[key]) for key in ("s2", "s3", "s4")] == [
        (True, False),
        (False, True),
        (False, False),
    ]
    shared = told["s1"][: told["s1"].index("Write the opening")]
    assert "Outline:" in shared and all(told[key].startswith(shared) for key in told if key[0] == "s")


def test_every_request_fits_the_context_however_large_the_story_and_however_wordy_the_model():
    axes = tuple(f"Lowly{name}_Highly{name}" for name in "abcdefgh")
    config = replace(FORK, characters=12, encounters=26, endings=8, axes=axes, structure="hub")
    _, asked = written(config, sentences=12)
    # Three characters to a token is fewer than any tokenizer in use gives for English.
    sizes = [
        sum(len(each["content"]) for each in question.messages) / 3 + question.tokens for question in asked.values()
    ]
    assert 2500 < max(sizes) < scenes.CONTEXT_TOKENS - 100


def test_a_models_braces_quotes_and_alphabet_stay_text():
    odd = "{if x}Ж’{end} {{else} {{ 7*7 }}"
    draft, _ = written(replace(FORK, structure="hub"), lambda reply: reply.replace(", and ", f" {odd} and "))
    game = na.Game(compile_draft(draft))
    while game.open_options:
        assert odd in game.text and odd.replace("{if", "{ if") in game.option_text(game.open_options[0])
        assert odd in game.choose(game.open_options[0]).text
    assert odd in game.text and game.stopped == "ending"


@pytest.fixture
def bench(bench):
    bench.configure(threshold=0)
    bench.server.respond = novelist
    return bench


def _is_for(body, words):
    return words in body["messages"][-1]["content"]


@pytest.mark.parametrize("structured", [True, False])
def test_a_story_is_stored_and_never_bought_again(bench, structured):
    assert bench.generate(1, mode="scenes", structured=structured) == 1
    judge_batch(bench.store, "0000")
    assert bench.rows("SELECT accepted, encounters FROM worlds") == [(True, 5)]
    assert any("response_format" in body for body in bench.server.bodies) == structured
    sent = len(bench.server.bodies)
    assert bench.rows("SELECT mode, prompt_tokens FROM generations") == [("scenes", 700 * sent)]
    assert (bench.generate(1, mode="scenes", structured=structured), len(bench.server.bodies)) == (0, sent)


@pytest.mark.parametrize(
    ("answer", "status", "mended"),
    [
        (fails(400), "failed", {}),
        (says("{}"), "unusable", {"repairs": 3}),
        (says('{"choice', "length"), "truncated", {"passage_tokens": 400}),
    ],
)
def test_a_rerun_goes_on_from_the_request_that_got_no_answer(bench, answer, status, mended):
    bench.server.respond = lambda body, tries: answer if _is_for(body, "two opposite choices") else novelist(body)
    bench.generate(1, mode="scenes")
    ((found, error),) = bench.rows("SELECT status, error FROM generations")
    assert found == status and error.startswith("s1.choices: ")
    bench.server.respond, bench.server.bodies = novelist, []
    assert bench.generate(1, mode="scenes", **mended) == 1
    assert _is_for(bench.server.bodies[0], "two opposite choices")
    assert bench.rows("SELECT status FROM generations ORDER BY attempt") == [(status,), ("ok",)]


def test_an_id_that_was_not_offered_sends_back_that_request_alone(bench):
    def respond(body, tries):
        if "effect_1" in form_of(body) and not _is_for(body, "could not be used"):
            return says(json.dumps(fill(form_of(body), Random(body["seed"])) | {"effect_1": "Zed is proud"}))
        return novelist(body)

    bench.server.respond = respond
    bench.generate(1, mode="scenes")
    assert sum(_is_for(body, "effect_1 must be one of: Ana sees you") for body in bench.server.bodies) == 3
    again = bench.rows("SELECT passage FROM requests GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL")
    assert again == [("s1.choices",), ("s2.choices",), ("s3.choices",)]


def test_a_rejected_story_has_one_scene_rewritten_for_each_repair(bench):
    bench.configure(threshold=6)
    assert bench.generate(1, mode="scenes", repairs=1) == 2
    assert bench.generate(1, mode="scenes", repairs=2) == 1
    drafts = [json.loads(reply)["scenes"] for (reply,) in bench.rows("SELECT reply FROM generations ORDER BY repair")]

    def mechanics(scene):
        return scene.get("gate"), [choice["outcomes"][0]["effects"] for choice in scene.get("choices", ())]

    for before, after in pairwise(drafts):
        assert sum(old != new for old, new in zip(before, after, strict=True)) == 1
        assert list(map(mechanics, before)) == list(map(mechanics, after))
    assert max(bench.server.tries.values()) == 1


def test_a_store_keeps_its_wording_through_an_upgrade(bench, monkeypatch):
    bench.generate(1, mode="scenes")
    monkeypatch.setattr(scenes, "todays_wording", lambda: wording.todays_wording() | {"system": "Newer.", "new": ""})
    assert [bench.generate(count, mode="scenes") for count in (1, 2)] == [0, 1]
    assert "Newer." not in str(bench.server.bodies)
    assert bench.generate(1, mode="scenes", latest_prompt=True) == 1 and "Newer." in str(bench.server.bodies[-1])


@pytest.mark.parametrize(
    ("given", "read"), [("Offer help", "Offer help."), ('Say "No."', 'Say "No."'), ("帮助他", "帮助他")]
)
def test_a_choice_is_a_sentence_and_never_an_identifier(given, read):
    fields = [Field("choice", "what you do", fewest_words=2)]
    assert read_form(json.dumps({"choice": given}), fields) == {"choice": read}
    with pytest.raises(BadReply, match="choice needs more words"):
        read_form('{"choice": "offer_help"}', fields)


def test_a_text_that_ends_where_speech_begins_is_sent_back():
    fields = [Field("result", "how she reacts", fewest_words=4)]
    assert read_form('{"result": "She takes the box,"}', fields) == {"result": "She takes the box."}
    with pytest.raises(BadReply, match="breaks off where speech begins"):
        read_form('{"result": "She takes the box and says, "}', fields)


def test_no_offered_value_needs_an_escape_and_each_is_still_read():
    fields = [Field("condition", "", options=('you chose "Say\n"no""', "Ana is bold"))]
    offered = schema_of(fields)["properties"]["condition"]["enum"]
    assert "\\" not in json.dumps(offered)
    assert [read_form(json.dumps({"condition": each}), fields)["condition"] for each in offered] == [*fields[0].options]


def test_names_in_other_alphabets_are_never_clipped():
    names = {"Ana": "Александрина", "Bram": "Александрин"}
    _, asked = written(FORK, lambda reply: re.sub("Ana|Bram", lambda name: names[name[0]], reply))
    assert "Александрина is there" in asked["s1"].messages[-1]["content"]


def test_the_first_words_are_asked_for_in_the_users_language(bench):
    bench.generate(1, mode="scenes", language="German")
    asked = [found for body in bench.server.bodies for found in re.findall('with "You.{20}', f"{body}{' ' * 20}")]
    assert len(asked) > 5 and all("(in German)" in each for each in asked)


def test_a_higher_limit_keeps_the_scenes_that_were_cut_off_and_used(bench):
    def respond(body, tries):
        if _is_for(body, "Write scene 3"):
            return says("Ana", "length")
        is_opening = _is_for(body, "Write the opening")
        return says(paragraph(body["messages"], Random(0)) + " And", "length") if is_opening else novelist(body)

    bench.server.respond = respond
    bench.generate(1, mode="scenes")
    bench.server.respond, bench.server.bodies = novelist, []
    bench.generate(1, mode="scenes", passage_tokens=400)
    assert bench.rows("SELECT status FROM generations ORDER BY attempt") == [("truncated",), ("ok",)]
    assert _is_for(bench.server.bodies[0], "Write scene 3")


def test_reasoning_that_uses_up_its_room_names_its_own_setting(bench):
    bench.server.respond = lambda body, tries: says("", "length", reasoning_content="Hm")
    bench.generate(1, mode="scenes")
    ((error,),) = bench.rows("SELECT error FROM generations")
    assert "reasoning_tokens" in error and "passage_tokens" not in error


def test_a_choice_that_ends_in_speech_ends_with_a_full_stop():
    draft, _ = written(FORK, lambda reply: reply.replace('s."', "s, 'now,'\""))
    assert all(choice.text.endswith("'now.'") for scene in draft.scenes for choice in scene.choices)
