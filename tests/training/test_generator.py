import json
import shutil
from types import SimpleNamespace

import pytest

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.rollouts import evaluate
from narrative_assets.generation.writers.registry import default_generator
from narrative_assets.store.schema.generation import EVALUATIONS
from narrative_assets.store.table_store import TableStore
from tests.models.llama import MODEL
from tests.training.conftest import killed_at, same_weights, train
from training.checkpoints import latest_of_each_stage

pytestmark = pytest.mark.real


def test_a_killed_run_resumes_to_the_weights_of_an_undisturbed_one(narrative, tmp_path, length_bonus):
    killed_at("warm_start", 7, "generator")
    assert narrative.rows("SELECT max(step) FROM training_metrics") == [(7,)]
    assert narrative.rows("SELECT stage, step FROM checkpoints ORDER BY created") == [
        ("untrained", 0),
        ("warm_start", 4),
    ]
    killed_at("reinforced", 3, "generator")
    record, resumed = train(TableStore.open(narrative.home), "generator")
    steps = "SELECT stage, list(step ORDER BY step) FROM training_metrics WHERE metric = 'loss' GROUP BY 1 ORDER BY 1"
    assert narrative.rows(steps) == [("reinforced", [1, 2, 3, 4]), ("warm_start", list(range(1, 13)))]
    assert same_weights(resumed, train(TableStore.create(tmp_path / "undisturbed"), "generator")[1])
    assert not same_weights(resumed, latest_of_each_stage(resumed.path.parent)[1])
    assert "held_out/reward" in resumed.metadata.metrics
    assert not [path for path in resumed.path.iterdir() if path.suffix in (".pt", ".pth", ".bin")]
    assert record.results["register"]["default"].startswith("unchanged")


def test_the_warm_start_takes_only_the_train_split(copied):
    from tests.training.conftest import smoke
    from training import lifecycle
    from training.generator.examples import build_examples
    from training.runs import Run
    from training.trainers import TRAINERS

    store, settings = (
        TableStore.open(copied.home),
        smoke(
            "generator",
            "environment.max_encounters=30",
            "data.examples=99",
            "data.top_up=false",
            "training.grammar=false",
        ),
    )
    found = build_examples(Run(store, lifecycle.start(store, TRAINERS["generator"], settings, "smoke"), settings))
    [(wanted,)] = copied.rows("SELECT count(*) FROM corpus JOIN splits USING (batch, world_id) WHERE split = 'train'")
    assert found.from_corpus == len(found.conversations) == wanted < 70


def test_an_empty_corpus_and_a_diverging_run_are_explained(home):
    with pytest.raises(NarrativeError, match="train split has no accepted draft"):
        train(TableStore.create(home), "generator", "data.top_up=false")
    with pytest.raises(NarrativeError, match=r"Training stopped at step \d+ of warm_start, where \w+ is (nan|inf)"):
        train(TableStore.open(home), "generator", "warm_start.learning_rate=1e12")


def test_fewer_prompts_than_a_step_takes_are_repeated(narrative, length_bonus):
    few = ("environment.num_examples=2", "training.batch_size=6", "training.num_iterations=2", "warm_start.max_steps=2")
    train(TableStore.create(narrative.home), "generator", *few)
    steps = "SELECT step FROM training_metrics WHERE stage = 'reinforced' AND metric = 'loss' ORDER BY step"
    assert narrative.rows(steps) == [(1,), (2,)]


def test_only_a_checkpoint_that_beats_the_default_takes_its_place(home, monkeypatch):
    import polars as pl

    from narrative_assets.settings import WriterSettings
    from training.generator import evaluation

    store = TableStore.create(home)
    rows = store.read(EVALUATIONS, evaluate(store, WriterSettings(), 20, 1))
    noise = (pl.int_range(pl.len()) % 2 - 0.45) / 5
    for name, change in {"first": 0.0, "lucky": noise, "worse": -0.5, "better": 0.1}.items():
        store.write(EVALUATIONS, name, rows.with_columns(reward=pl.col("reward") + change))
        (store.root / "run" / name).mkdir(parents=True)
    monkeypatch.setattr(evaluation, "evaluate_checkpoint", lambda run, checkpoint: checkpoint.name)
    holders = []
    for name in ("first", "lucky", "worse", "better"):
        evaluation._promote_if_better(SimpleNamespace(store=store), store.root / "run" / name)
        holders.append(default_generator(store).name)
    assert holders == ["first", "first", "first", "better"]


def test_collapse_would_show(samples):
    import narrative_assets as na
    from narrative_assets.generation import procedural
    from narrative_assets.generation.configs import ConfigSpace
    from narrative_assets.settings import SpaceSettings
    from narrative_assets.storyworld.drafts.schema import draft_json
    from training.generator.evaluation import _TrainingTexts

    space = ConfigSpace(SpaceSettings())
    drafts = [draft_json(procedural.write_draft(space.config(0, n), 0, space.catalogue)) for n in range(3)]
    copies = _TrainingTexts(drafts).collapse([na.load(drafts[0].encode())] * 4)
    assert (copies["duplicate_text"], copies["copied_worlds"], copies["copied_passages"]) == (0.75, 1, 1)
    assert copies["repeated_passages"] == 0.75
    assert max(_TrainingTexts(drafts).collapse([na.load(samples / "cistern.json")]).values()) < 0.1


def test_nucleus_sampling_keeps_to_the_nucleus_and_its_odds():
    import torch

    from narrative_assets.llm.backends.sampling import nucleus

    torch.manual_seed(0)
    drawn = nucleus(torch.tensor([[0.05, 0.6, 0.1, 0.25]]).expand(8000, -1), 0.8).bincount(minlength=4) / 8000
    assert drawn.tolist() == pytest.approx([0, 0.6 / 0.85, 0, 0.25 / 0.85], abs=0.02)


def test_two_processes_train_one_model_and_weights_and_biases_gets_its_metrics(narrative, monkeypatch):
    for name, value in {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "GLOO_SOCKET_IFNAME": "lo"}.items():
        monkeypatch.setenv(name, value)
    changes = ("processes=2", "device=cpu", "wandb_project=test", "warm_start.num_train_epochs=0")
    _, checkpoint = train(TableStore.create(narrative.home), "generator", *changes)
    assert narrative.rows("SELECT list(step ORDER BY step) FROM training_metrics WHERE metric = 'loss'") == [
        ([1, 2, 3, 4],)
    ]
    assert b"reinforced/loss" in b"".join(path.read_bytes() for path in checkpoint.path.parent.glob("wandb/*/*.wandb"))


@pytest.mark.slow
def test_smollm_takes_cispo_steps_with_lora_and_its_checkpoint_writes_a_batch(narrative, tmp_path, length_bonus):
    from safetensors.torch import load_file

    changes = (f"base_model={MODEL}", "lora.rank=4", "warm_start.num_train_epochs=0", "logging.eval_examples=0")
    changes += (
        "training={num_iterations=2, batch_size=2, max_tokens=6}",
        "evaluation.configs=2",
        f"output_dir={tmp_path}",
    )
    record, checkpoint = train(TableStore.create(narrative.home), "generator", *changes)
    adapter = load_file(checkpoint.path / "adapter_model.safetensors")
    assert any(weight.any() for name, weight in adapter.items() if "lora_B" in name)
    assert json.loads((checkpoint.path / "checkpoint.json").read_text())["config"]["training"]["algorithm"] == "cispo"

    shutil.rmtree(record.results["register"]["copy"])
    (narrative.home / "narrative.toml").write_text("[writer]\nrepairs = 0\n")
    narrative("run", "--worlds", 1, "--writer", "local", "--model", checkpoint.path, "--max-tokens", 6)
    assert narrative.rows("SELECT stage FROM worlds JOIN checkpoints ON model = path") == [("reinforced",)]
