import json

import pytest

import narrative_assets as na
from narrative_assets.quality.brief import Brief
from tests import stories as s

STORY = json.dumps(s.cistern())


def test_content_may_be_a_list_of_parts():
    parts = [
        {"type": "reasoning", "text": STORY},
        {"type": "text", "text": STORY[:100]},
        {"type": "image", "text": None},
        STORY[100:],
    ]
    chats = [[{"role": "assistant", "content": content}] for content in (parts, [], None)]
    assert na.training_reward(chats) == [na.judge(STORY).reward, 0, 0]


def test_a_brief_may_be_missing_an_object_or_a_row_of_a_dataset():
    usual, harder = na.judge(STORY).reward, na.judge(STORY, Brief(encounters=90)).reward
    briefs = [None, {"themes": None}, Brief(encounters=90), {"encounters": 90, "spools": None, "id": 7}]
    assert harder < usual
    assert na.training_reward([STORY] * 4, briefs) == [usual, usual, harder, harder]


@pytest.mark.parametrize(
    ("brief", "words"), [([None, None], "length 2 and `completions` 1"), ({}, "a list"), ([{"spools": "x"}], "spools")]
)
def test_a_wrong_brief_is_named(brief, words):
    with pytest.raises(na.NarrativeError, match=words):
        na.training_reward([STORY], brief)
