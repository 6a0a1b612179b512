"""Measures checkpoints on held-out configs, with the signs of collapse, and makes the best one the default."""

import gc
import shutil
from pathlib import Path

import numpy as np

from narrative_assets.duplicates.groups import group
from narrative_assets.duplicates.minhash import Features, signature
from narrative_assets.duplicates.structure import structure_features
from narrative_assets.duplicates.text import text_features
from narrative_assets.evaluation import metrics
from narrative_assets.evaluation.rollouts import evaluate
from narrative_assets.generation.copying import known_runs, share_in_runs
from narrative_assets.generation.writers.registry import default_generator, make_default
from narrative_assets.reading import read
from narrative_assets.settings import SCORE_NAMES, WriterSettings
from narrative_assets.store.schema.generation import EVALUATIONS
from narrative_assets.storyworld.decoding import parse
from narrative_assets.storyworld.drafts.compiler import passages_of
from narrative_assets.storyworld.drafts.parsing import parse_draft
from narrative_assets.storyworld.model import World
from training.checkpoints import atomic_folder, latest_of_each_stage, read_checkpoint
from training.generator.examples import GeneratorRun, environment_of, load_examples
from training.runs import Results, ResultTable

_SCORES = (*SCORE_NAMES, "reward", "accepted")
_COLLAPSE = ("duplicate_text", "duplicate_structure", "copied_worlds", "copied_passages", "copied_words")


def evaluate_checkpoint(run: GeneratorRun, checkpoint: Path) -> str:
    """Evaluate a checkpoint's first, unconstrained replies, and return the id. Stored replies are reused.

    Each checkpoint has the limit and temperature of its own run: another tokenizer may need thrice the tokens.
    """
    from narrative_assets.llm.backends.sampling import on_device
    from training.state import choose_device

    # The model of the stage before may still be on the device, held by a reference cycle.
    gc.collect()
    settings, own = run.settings, read_checkpoint(checkpoint).metadata.config["training"]
    writer = WriterSettings(
        "local",
        str(checkpoint),
        max_tokens=own["max_tokens"],
        temperature=own["temperature"],
        repairs=0,
        structured=False,
        concurrency=settings.evaluation.batch_size,
    )
    with on_device(choose_device(settings.device)):
        return evaluate(environment_of(run), writer, settings.evaluation.configs, 1, run.observer.progress)


def evaluate_checkpoints(run: GeneratorRun) -> Results:
    """Evaluate each stage's checkpoint, log its metrics, and return them side by side."""
    training_texts, columns, earlier = _TrainingTexts(load_examples(run).drafts), {}, None
    for checkpoint in latest_of_each_stage(run.folder):
        name, stage = evaluate_checkpoint(run, checkpoint.path), checkpoint.metadata.stage
        figures = [figure for figure in metrics.figures(run.store, name) if figure.metric in _SCORES]
        figures += [metrics.gain(run.store, name, earlier)] if earlier else []
        replies = run.store.read(EVALUATIONS, name, "reply")["reply"]
        collapse = training_texts.collapse([world for each in replies if (world := read(each or "").world) is not None])
        values = {figure.metric: figure.value for figure in figures if figure.value is not None} | collapse
        run.log(stage, checkpoint.step, {f"held_out/{metric}": value for metric, value in values.items()})
        run.annotate(checkpoint, {f"held_out/{metric}": value for metric, value in values.items()})
        columns[stage] = {figure.metric: metrics.shown(figure) for figure in figures}
        columns[stage] |= {metric: f"{value:.2f}" for metric, value in collapse.items()}
        earlier = name
    rows = tuple(
        (metric, *(column.get(metric, "-") for column in columns.values()), f"{metrics.TARGETS.get(metric, '')}")
        for metric in (*_SCORES, "gain", *_COLLAPSE)
    )
    return {f"{run.settings.evaluation.configs} held-out configs": ResultTable(("metric", *columns, "target"), rows)}


class _TrainingTexts:
    """The text of the warm start's drafts."""

    def __init__(self, drafts: list[str]) -> None:
        stories = [passages_of(parse_draft(parse(draft))) for draft in drafts]
        self._passages = {text for story in stories for text in story}
        self._runs = known_runs(self._passages)
        self._features = [text_features(story) for story in stories]

    def collapse(self, worlds: list[World]) -> dict[str, float]:
        """Return the shares of duplicated and copied material among the playable worlds, if there are any."""
        stories = [[text for text in world.passages() if text] for world in worlds]
        texts = [text for story in stories for text in story]
        if not texts:
            return {}
        features = [text_features(story) for story in stories]
        own, with_training = _firsts(features), _firsts(self._features + features)
        known = len(with_training) - len(own)
        structures = _firsts([structure_features(world) for world in worlds])
        shares = (
            np.mean(own != np.arange(len(own))),
            np.mean(structures != np.arange(len(structures))),
            np.mean(with_training[known:] < known),
            np.mean([text in self._passages for text in texts]),
            share_in_runs(texts, self._runs),
        )
        return dict(zip(_COLLAPSE, map(float, shares), strict=True))


def _firsts(features: list[Features]) -> "np.typing.NDArray[np.int64]":
    return group(np.array([found for each in features if (found := signature(each)) is not None]))


def register(run: GeneratorRun) -> Results:
    """Make the run's result the default generator if it beats the present one, and copy it to `output_dir`."""
    result, settings = latest_of_each_stage(run.folder)[-1].path, run.settings
    with run.store.lock("default-generator"):
        results = {"default": _promote_if_better(run, result)}
    if settings.output_dir:
        copy = Path(settings.output_dir).expanduser() / run.run_id.replace("generator", settings.project_name, 1)
        with atomic_folder(copy) as temporary:
            shutil.copytree(result, temporary, dirs_exist_ok=True)
        results["copy"] = str(copy.resolve())
    return results


def _promote_if_better(run: GeneratorRun, challenger: Path) -> str:
    holder, own = default_generator(run.store), evaluate_checkpoint(run, challenger)
    if not any(figure.value for figure in metrics.figures(run.store, own) if figure.metric == "accepted"):
        return "unchanged: this checkpoint wrote no accepted world"
    if holder is None or holder == challenger:
        make_default(run.store, challenger)
        return "this checkpoint, which had no rival"
    gain = metrics.gain(run.store, own, evaluate_checkpoint(run, holder))
    outcome = f"its reward less that of {holder.parent.name} is {metrics.shown(gain)}"
    if gain.low is None or gain.low <= 0:
        return f"unchanged: {outcome}"
    make_default(run.store, challenger)
    return f"this checkpoint: {outcome}"
