import dataclasses
import json

import pytest
from msgspec.structs import replace

from narrative_assets.duplicates.tokens import estimate_tokens
from narrative_assets.reading import load
from narrative_assets.settings import Rubric
from tests.stages import run


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("", 0),
        ("a well", 2),
        ("extraordinary", 2),
        ('{"a":10}', 6),
        ("one\ntwo", 3),
        ("井戸", 2),
        ("café", 2),
        ("a keepsake", 3),
    ],
)
def test_the_token_estimate_follows_its_rule(text, tokens):
    assert estimate_tokens(text) == tokens


@pytest.mark.real
def test_the_token_estimate_is_near_a_real_tokenizer(built):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    query = "SELECT document, tokens, text_tokens FROM documents JOIN signatures USING (batch, world_id) LIMIT 20"
    for document, tokens, text_tokens in built.rows(query):
        text = "\n".join(filter(None, load(document.encode()).passages()))
        assert tokens == pytest.approx(len(tokenizer.encode(document)), rel=0.08)
        assert text_tokens == pytest.approx(len(tokenizer.encode(text)), rel=0.08)


def test_batches_add_up_to_the_corpus(built):
    whole = dict(built.rows("SELECT metric, value FROM corpus_metrics"))
    summed = dict(built.rows("SELECT metric, sum(value) FROM quality_metrics GROUP BY ALL"))
    assert built.rows("SELECT DISTINCT batch FROM quality_metrics ORDER BY 1") == [("0000",), ("0001",)]
    for metric in ("configs", "worlds", "accepted", "tokens", "text_tokens"):
        assert whole[metric] == summed[metric] > 0
    assert whole["train_worlds"] + whole["validation_worlds"] + whole["test_worlds"] == whole["accepted"]
    assert whole["config_coverage"] * whole["possible_configs"] == pytest.approx(70)


def test_variety_is_counted_over_all_batches(built):
    whole = dict(built.rows("SELECT metric, value FROM corpus_metrics"))
    settings, themes, axes = zip(*built.rows("SELECT setting, themes, axes FROM corpus"), strict=True)
    assert whole["unique_settings"] == len(set(settings))
    assert whole["unique_theme_combinations"] == len(set(map(frozenset, themes)))
    assert whole["unique_property_sets"] == len(set(map(frozenset, axes)))


def test_repeats_are_counted_and_measuring_again_changes_nothing(bench, drafts):
    # Low enough for a story to pass as the answer to another config.
    bench.store = dataclasses.replace(bench.store, settings=replace(bench.store.settings, rubric=Rubric(threshold=3.5)))
    retitled = drafts[0] | {"title": "Again"}
    for number, reply in enumerate((drafts[0], json.dumps(drafts[0], indent=1), retitled, "No.")):
        bench.answer(number, reply)
    bench.split()
    assert [bool(run("corpus_metrics", bench.store)) for _ in range(2)] == [True, False]
    assert [bool(run("quality_metrics", bench.store, "0000")) for _ in range(2)] == [True, False]
    whole = dict(bench.rows("SELECT metric, value FROM corpus_metrics"))
    names = ("worlds", "accepted", "exact_duplicates", "text_duplicates", "structure_duplicates", "largest_family")
    assert [whole[name] for name in names] == [3, 2, 1, 1, 1, 2]
    assert 0 < bench.rows("SELECT value FROM quality_metrics WHERE metric = 'unique_sentence_share'")[0][0] <= 0.5
