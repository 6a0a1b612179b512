"""The pages in headless Chromium, with no network."""

import json
import random

import pytest

import narrative_assets as na
from narrative_assets.quality.brief import Brief
from narrative_assets.reading import read
from narrative_assets.settings import Rubric
from narrative_assets.viewer import rendering
from narrative_assets.viewer.world_page import _for_the_page, world_page
from tests import stories as s
from tests.services import chromium

pytestmark = pytest.mark.real

_REPLAY = """([story, options]) => {
    const play = new Play(story);
    const now = (reaction) => ({
        reaction, next: play.encounter?.id ?? null, open: play.open.map((option) => option.id),
        active_spools: play.spools.filter((spool) => play.active.has(spool)),
        state: Object.fromEntries([...play.values].map(([key, value]) => [JSON.parse(key).join("/"), value])),
    });
    return [now(null), ...options.map((option) => now(play.choose(option).id))];
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def shown(browser, tmp_path):
    context, errors = browser.new_context(offline=True, viewport={"width": 360, "height": 700}), []

    def show(source):
        (tmp_path / "page.html").write_text(world_page(read(source), Brief(), Rubric()))
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield show
    context.close()
    assert not errors


def test_the_cistern_is_played_to_its_garden_by_keyboard_at_phone_width(shown, samples):
    source = (samples / "cistern.json").read_bytes()
    page, game = shown(source), na.Game(na.load(source))
    [garden] = (outcome for outcome in na.explore(game.world).outcomes if outcome.encounter == "garden")
    page.keyboard.press("2")
    page.keyboard.press("u")
    for option in garden.witness:
        page.keyboard.press(str(game.open_options.index(option) + 1))
        assert game.choose(option).text in page.inner_text("#scene")
    assert (page.get_attribute("#scene", "data-encounter"), page.inner_text("#stop")) == ("garden", "The End.")
    assert "Forty Cans" in page.text_content(".node.here")
    assert f"{game.state['idris/Wary_Trusting']:+.2f}" in page.inner_text("#state")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.click("#restart")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.locator(".node.visited").count() == 2
    page.press("#map", "n")
    assert page.inner_text("#detail")
    page.locator("[data-witness]").last.click()
    assert page.get_attribute("#scene", "data-encounter") == "garden"


def test_markup_in_a_story_stays_text(shown):
    hostile = '</script><img src=x onerror="document.title=1"></title>{{ 7*7 }}<!--'
    choices = [{"text": hostile, "outcomes": [{"text": hostile, "effects": ["a.X +0.2"], "next": "end"}]}]
    scenes = [{"id": name, "act": "a", "title": hostile, "text": hostile} for name in ("start", "end")]
    draft = {"title": hostile, "about": hostile, "cast": [{"id": "a", "name": hostile}], "axes": ["X"], "acts": ["a"]}
    page = shown(json.dumps(draft | {"scenes": [scenes[0] | {"choices": choices}, scenes[1]]}))
    page.keyboard.press("1")
    assert (page.title(), page.locator("img").count(), page.inner_text("#scene").count(hostile)) == (hostile, 0, 4)


@pytest.fixture(scope="module")
def replay(browser):
    page = browser.new_page()
    page.add_script_tag(path=rendering._FOLDER / "rules.js")
    return lambda world, options: page.evaluate(_REPLAY, [json.loads(json.dumps(_for_the_page(world))), options])


def test_the_pages_interpreter_passes_the_conformance_cases(replay):
    for case in (json.loads(path.read_text()) for path in s.CASES):
        for play in case["plays"]:
            states = replay(s.load(case["world"]), [step["option"] for step in play["steps"]])
            assert (states[0]["next"], not states[-1]["open"]) == (play["start"], play["finished"])
            for before, after, step in zip(states, states[1:], play["steps"], strict=False):
                assert before["open"] == step["open"]
                assert all(after[key] == step[key] for key in ("reaction", "next", "active_spools"))
                assert after["state"] == pytest.approx(step["state"], abs=1e-6)


def test_it_agrees_with_the_engine_on_foreign_arithmetic(replay):
    for seed in range(60):
        game, rng = na.Game(s.load(s.random_story(seed, True))), random.Random(seed)
        while game.open_options and len(game.history) < 12:
            game.choose(rng.choice(game.open_options))
        last = replay(game.world, [step.option for step in game.history])[-1]
        assert (last["next"], last["open"], last["state"]) == (game.encounter, game.open_options, game.state), seed
