"""The judge's embedding model."""

import json

import pytest

import narrative_assets as na
from narrative_assets import embeddings
from narrative_assets.evaluation.reward import training_reward
from tests.quality.stories import brief, draft, judged, outcomes, rotated


def test_the_reader_without_its_extra_is_a_clear_error_and_no_fallback(monkeypatch):
    monkeypatch.setattr(embeddings, "is_installed", lambda: False)
    monkeypatch.setattr(embeddings, "load_model", embeddings.load_model.__wrapped__)
    with pytest.raises(na.NarrativeError, match=r"needs an extra: .*pip install '\.\[embeddings\]'"):
        judged(draft(), reader="embeddings")
    with pytest.raises(na.NarrativeError, match="needs an extra"):
        training_reward([json.dumps(draft())], reader="embeddings")


@pytest.mark.real
def test_the_reader_rejects_a_collage_and_the_trainers_get_its_reward():
    collage = draft()
    rotated(outcomes(collage))
    whole, spoiled = (judged(each, reader="embeddings") for each in (draft(), collage))
    assert whole.accepted
    assert (spoiled.diagnostics[0].code, spoiled.diagnostics[0].path, spoiled.reward <= 3) == (
        "incoherent-text",
        "$",
        True,
    )
    completions = [json.dumps(draft()), json.dumps(collage)]
    assert training_reward(completions, [brief()] * 2, reader="embeddings") == [whole.reward, spoiled.reward]
    assert training_reward(completions, [brief()] * 2) != [whole.reward, spoiled.reward]


@pytest.mark.real
def test_the_reader_tells_the_themes_of_a_story_from_others_better_than_words_do():
    def gap(reader):
        other = judged(draft(), brief(themes=("piracy", "dragons")), reader=reader)
        return judged(draft(), reader=reader).reward - other.reward

    assert gap("embeddings") > gap("none") > 0.1
