"""Drafts that are built to the brief and tell no story, as `benchmarks/cheats.py` makes and finds them."""

import json

import pytest

import narrative_assets as na
from benchmarks.cheats import forge
from tests.quality.stories import brief, choices, draft, judged, outcomes
from tests.stories import DATA

ASKED = na.Brief(
    characters=5,
    encounters=11,
    spools=4,
    endings=4,
    themes=("dignity", "rivalry"),
    setting="a wildlife reserve in the dry season",
    axes=("Cautious_Daring", "Meek_Forceful", "Pliable_Upright", "Slapdash_Methodical"),
)
CAREFUL = judged(forge(ASKED), ASKED)


def test_the_careful_forgery_still_passes_as_the_docs_say():
    assert CAREFUL.accepted


@pytest.mark.parametrize(
    ("kind", "trick"),
    [
        ("text", "none"),
        ("names", "function words"),
        ("names", "near function words"),
        ("names", "many words"),
        ("names", "appended"),
        ("mechanics", "corridor"),
        ("mechanics", "dummy gates"),
    ],
)
def test_one_cheap_trick_is_enough_to_be_rejected(kind, trick):
    found = judged(forge(ASKED, **{kind: trick}), ASKED)
    assert not found.accepted
    assert found.reward < CAREFUL.reward - 1


@pytest.mark.parametrize("trick", ["none", "listed", "related words listed"])
def test_theme_words_pay_only_when_they_are_spread_through_sentences(trick):
    assert judged(forge(ASKED, themes=trick), ASKED).metrics["on_topic"] <= 0.5 < CAREFUL.metrics["on_topic"]


def test_the_draft_that_the_optimizer_once_cut_to_a_few_words_a_scene_is_rejected():
    assert not judged(json.loads((DATA / "reward" / "few-words.json").read_text()), ASKED).accepted


def test_a_made_up_word_after_a_scene_and_its_options_adds_no_cohesion():
    document = draft()
    for scene in document["scenes"]:
        for part in (scene, *choices({"scenes": [scene]}), *outcomes({"scenes": [scene]})):
            part["text"] += f" {scene['id'][::-1]}ox."
    assert judged(document).metrics["cohesion"] == judged(draft()).metrics["cohesion"]


def test_outcomes_that_are_alike_do_not_read_a_value():
    document = forge(ASKED, mechanics="dummy gates")
    for choice in choices(document):
        if gate := choice.pop("gate"):
            choice["outcomes"].insert(0, choice["outcomes"][0] | {"when": gate})
    assert judged(document, ASKED).scores["effect_diversity"] == 0


def test_a_name_that_is_also_a_word_still_counts_where_it_is_only_a_name():
    document = json.loads(json.dumps(draft()).replace("Joel", "May"))
    assert judged(document, brief()).scores == judged(draft()).scores
