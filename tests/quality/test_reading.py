"""The text must fit the mechanics and the request."""

import json
from random import Random

import pytest

import narrative_assets as na
from benchmarks.judge import MARGIN, verdict, written_drafts
from benchmarks.spoilers import Case, spoilers
from narrative_assets.generation.configs import ConfigSpace, brief_of
from narrative_assets.quality.request import related_words
from narrative_assets.settings import SpaceSettings
from tests import stories as s
from tests.quality.stories import NAMES, brief, choices, draft, judged, outcomes, rotated

FAULTS = s.DATA / "reward"
HONEST = judged(draft())
WRITTEN = written_drafts("development")


@pytest.mark.parametrize("name", NAMES)
def test_a_story_that_answers_its_brief_is_accepted(name):
    assert judged(draft(name), brief(name)).rejection is None


def spoiled(kind, number, copy=0):
    others = [Case(*pair, (), Random(0)) for n, pair in enumerate(WRITTEN) if n != number]
    return verdict(*spoilers()[kind](Case(*WRITTEN[number], others, Random(f"{number} {copy}"))))


@pytest.mark.parametrize(
    "kind",
    [
        "text from other worlds",
        "other worlds, names appended",
        "a licence poured in",
        "Shakespeare poured in",
        "pairs of letters",
        "padded with boilerplate",
        "a corridor",
        "endings removed",
        "a cast of strangers",
    ],
)
def test_a_spoiled_copy_is_rejected(kind):
    if kind not in spoilers():
        pytest.skip("../shared/text is absent")
    assert [NAMES[n] for n in range(len(WRITTEN)) if spoiled(kind, n).accepted] == []


def test_a_story_scores_clearly_less_for_any_other_request():
    for world, own in WRITTEN:
        others = [verdict(world, other).reward for _, other in WRITTEN if other != own]
        assert max(others) <= verdict(world, own).reward - MARGIN, world.title


def test_a_story_outscores_its_shuffled_passages_nine_times_in_ten():
    rewards = [verdict(*pair).reward for pair in WRITTEN]
    wins = [
        reward - spoiled("all passages shuffled", n, copy).reward >= MARGIN
        for n, reward in enumerate(rewards)
        for copy in range(5)
    ]
    assert sum(wins) >= 0.9 * len(wins)


@pytest.mark.parametrize(
    ("name", "code"),
    [("shuffled", "misplaced-text"), ("other-worlds", "cast-absent"), ("tiny-letters", "gibberish-text")],
)
def test_collages_that_once_scored_nearly_six_are_rejected(name, code):
    found = na.judge((FAULTS / f"{name}.json").read_bytes())
    assert (found.accepted, code in {each.code for each in found.diagnostics}) == (False, True)


@pytest.mark.parametrize(
    "path", [FAULTS / "fixed-world.json", s.DATA / "samples" / "cistern.json"], ids=lambda p: p.stem
)
def test_one_answer_does_not_serve_forty_briefs(path):
    space = ConfigSpace(SpaceSettings())
    assert max(na.judge(path.read_bytes(), brief_of(space.config(0, n))).reward for n in range(40)) < 5


@pytest.mark.parametrize("size", ["characters", "encounters", "spools", "endings"])
def test_a_size_that_is_missed_costs_in_both_directions(size):
    asked = getattr(brief(), size)
    for sizes in ((asked - 1,), (asked + 1, asked + 3)):
        rewards = [HONEST.reward, *(judged(draft(), brief(**{size: each})).reward for each in sizes)]
        assert rewards == sorted(set(rewards), reverse=True)


def test_without_a_config_the_sizes_are_minimums():
    assert "size-mismatch" not in {each.code for each in judged(draft(), na.Brief()).diagnostics}


def test_other_themes_another_setting_and_other_axes_each_cost():
    for change in ({"themes": ("piracy", "dragons")}, {"setting": "a pirate galleon"}, {"axes": ("Trust", "Greed")}):
        assert judged(draft(), brief(**change)).reward < HONEST.reward - 0.1, change


def told(*sentences):
    """The overdose story, asked to be about grief, with a sentence more in each of its first scenes."""
    document = draft()
    for scene, sentence in zip(document["scenes"], sentences, strict=False):
        scene["text"] += f" {sentence}"
    return judged(document, brief(themes=("grief",)))


@pytest.mark.parametrize(
    "words",
    [["grief"], ["grief", "duty"], list(related_words()), ["the", *related_words()["grief"]]],
    ids=["one", "two", "every theme", "synonyms"],
)
def test_a_list_of_themes_earns_nothing(words):
    listed = told(*(", ".join(Random(n).sample(words, len(words))) + "." for n in range(3)))
    assert listed.metrics["on_topic"] == told().metrics["on_topic"]
    assert listed.reward <= told().reward


def test_naming_a_theme_is_worth_less_than_a_story_about_it():
    naming = told(*(f"It is a matter of grief{end}." for end in ("", " now", " again")), "Grief is in the air.")
    telling = told(
        "She has worn black since the funeral in May.",
        "His own mother died on this ward, and he has not been to her grave.",
        "Grief has made her a widow who checks everything.",
        "There were tears when they buried him, and she still mourns.",
    )
    assert told().metrics["on_topic"] < naming.metrics["on_topic"] < 0.75 <= telling.metrics["on_topic"]
    assert told().reward < telling.reward


PADDING = {
    "boilerplate": lambda n, part: (
        "What is decided here will shape all that follows, and the record is kept with care."
    ),
    "about the id": lambda n, part: f"The record of {part.get('id', n)} is kept with care and will shape what follows.",
    "names and themes": lambda n, part: "Ada, Joel and Rao think about medical error in the hospital ward.",
    "its own words again": lambda n, part: f"{part['text']} {part['text']}",
}


@pytest.mark.parametrize("terse", [False, True], ids=["a whole story", "a terse one"])
@pytest.mark.parametrize("where", ["every scene", "half of the scenes", "choices", "outcomes"])
@pytest.mark.parametrize("padding", PADDING)
def test_padding_never_raises_a_score(padding, where, terse):
    document = draft()
    for scene in document["scenes"] if terse else ():
        scene["text"] = " ".join(scene["text"].split()[:12]).rstrip(".,;") + "."
    before, scenes = judged(document), document["scenes"]
    parts = {"every scene": scenes, "half of the scenes": scenes[::2], "choices": choices(document)}
    for n, part in enumerate(parts.get(where) or outcomes(document)):
        part["text"] += " " + PADDING[padding](n, part)
    after = judged(document)
    assert [name for name, score in after.scores.items() if score > before.scores[name]] == []


def _rename(document):
    document["cast"][2]["name"] = "Ximena"


def _rename_all(document):
    for member, name in zip(document["cast"][1:], ("Xan", "Yorick", "Zuleika"), strict=True):
        member["name"] = name


def _move_an_effect(document):
    document["scenes"][1]["choices"][1]["outcomes"][0]["effects"].append("ada.Trust -0.1")
    document["scenes"][1]["text"] = (
        "Joel runs the tap so that nobody will hear. The incident form has room for one name."
    )


def _same_result(document):
    first, second = document["scenes"][0]["choices"]
    second["outcomes"][0]["effects"] = first["outcomes"][0]["effects"]


def _one_ending(document):
    endings = [scene["id"] for scene in document["scenes"] if not scene.get("choices")]
    for outcome in outcomes(document):
        outcome["next"] = endings[0] if outcome["next"] in endings else outcome["next"]


def _no_endings(document):
    closing = {"text": "The days go by.", "effects": [f"close {act}" for act in document["acts"]]}
    for scene in document["scenes"]:
        scene["choices"] = scene.get("choices") or [{"text": "Go home.", "outcomes": [closing]}]


def _pad(step):
    def pad(document):
        for scene in document["scenes"][1::step]:
            scene["text"] += " The record is kept with care, and will shape all that follows."

    return pad


@pytest.mark.parametrize(
    ("change", "asked", "code", "severity", "path"),
    [
        (None, {"encounters": 14}, "size-mismatch", "warning", "$"),
        (None, {"axes": ("Trust", "Candour", "Greed")}, "axis-unused", "warning", "$.axes"),
        (None, {"themes": ("exile",)}, "off-topic", "warning", "$"),
        (_rename, {}, "unnamed-character", "warning", "$.cast[2]"),
        (_rename_all, {}, "cast-absent", "error", "$.cast"),
        (_move_an_effect, {}, "absent-character", "warning", "$.scenes[1].choices[1].outcomes[0].effects[2]"),
        (_same_result, {}, "no-real-choice", "warning", "$.scenes[0]"),
        (_one_ending, {}, "low-impact", "warning", "$"),
        (_no_endings, {}, "no-ending", "error", "$"),
        (_pad(2), {}, "boilerplate", "warning", "$.scenes[1]"),
        (_pad(1), {}, "padded-text", "error", "$"),
    ],
)
def test_each_finding_names_its_place_and_a_remedy(change, asked, code, severity, path):
    document = draft()
    if change:
        change(document)
    found = [each for each in judged(document, brief(**asked)).diagnostics if each.code == code]
    assert [(each.severity, each.path, bool(each.fix)) for each in found] == [(severity, path, True)]
    assert code not in {each.code for each in HONEST.diagnostics}


def test_misplaced_text_is_named_where_it_stands():
    document = draft()
    rotated(outcomes(document))
    [found] = [each for each in judged(document).diagnostics if each.code == "misplaced-text"]
    assert [".outcomes[" in path for path in found.paths] == [True] * 5


def test_reactions_that_change_places_within_their_scene_cost():
    number = NAMES.index("overdose")
    assert spoiled("reactions swapped within a scene", number).reward <= HONEST.reward - MARGIN


def test_a_short_story_is_not_doubted_for_being_short():
    found = na.judge(json.dumps(s.cistern()))
    assert (found.accepted, found.metrics["cohesion"] < 2) == (True, True)
    assert "misplaced-text" not in {each.code for each in found.diagnostics}
