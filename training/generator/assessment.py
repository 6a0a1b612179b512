"""Measures checkpoints on held-out configs, with the signs of collapse beside the scores."""

from pathlib import Path

import msgspec
import numpy as np

from narrative_assets.duplicates.groups import group
from narrative_assets.duplicates.minhash import Features, signature
from narrative_assets.duplicates.structure import structure_features
from narrative_assets.duplicates.text import passages, text_features
from narrative_assets.evaluation import metrics
from narrative_assets.evaluation.rollouts import evaluate
from narrative_assets.generation.copying import known_runs, share_in_runs
from narrative_assets.reading import read
from narrative_assets.settings import SCORE_NAMES, WriterSettings
from narrative_assets.store.schema.generation import EVALUATIONS
from narrative_assets.storyworld.model import World
from training.checkpoints import latest_of_each_stage, read_checkpoint
from training.generator.examples import GeneratorRun, environment_of, gathered
from training.runs import Results, ResultTable

_SCORES = (*SCORE_NAMES, "reward", "accepted")
_COLLAPSE = ("duplicate_text", "duplicate_structure", "copied_worlds", "copied_passages", "copied_words")


def evaluation_of(run: GeneratorRun, checkpoint: Path) -> str:
    """The first reply as it came, with no grammar. Replies are stored, so asking again costs only the judging.

    Each checkpoint has the limit and temperature of its own run: another tokenizer may need thrice the tokens.
    """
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
    return evaluate(environment_of(run), writer, settings.evaluation.configs, 1, run.observer.progress)


def assess(run: GeneratorRun) -> Results:
    taught, columns, earlier = _Taught(gathered(run).drafts), {}, None
    for checkpoint in latest_of_each_stage(run.folder):
        name, stage = evaluation_of(run, checkpoint.path), checkpoint.metadata.stage
        figures = [figure for figure in metrics.figures(run.store, name) if figure.metric in _SCORES]
        figures += [metrics.gain(run.store, name, earlier)] if earlier else []
        collapse = taught.collapse(_worlds(run.store.read(EVALUATIONS, name, "reply")["reply"].to_list()))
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


class _Taught:
    """The text of the warm start's drafts."""

    def __init__(self, drafts: list[str]) -> None:
        stories = [_texts(msgspec.json.decode(draft)) for draft in drafts]
        self._passages = {text for story in stories for text in story}
        self._runs = known_runs(self._passages)
        self._features = [text_features(story) for story in stories]

    def collapse(self, worlds: list[World]) -> dict[str, float]:
        """Shares, among the worlds that can be played. There are none if no world can."""
        stories = [[text for text in passages(world) if text] for world in worlds]
        texts = [text for story in stories for text in story]
        if not texts:
            return {}
        features = [text_features(story) for story in stories]
        own, with_taught = _firsts(features), _firsts(self._features + features)
        known = len(with_taught) - len(own)
        structures = _firsts([structure_features(world) for world in worlds])
        shares = (
            np.mean(own != np.arange(len(own))),
            np.mean(structures != np.arange(len(structures))),
            np.mean(with_taught[known:] < known),
            np.mean([text in self._passages for text in texts]),
            share_in_runs(texts, self._runs),
        )
        return dict(zip(_COLLAPSE, map(float, shares), strict=True))


def _worlds(replies: list[str | None]) -> list[World]:
    return [world for reply in replies if (world := read(reply or "").world) is not None]


def _firsts(features: list[Features]) -> "np.typing.NDArray[np.int64]":
    return group(np.array([found for each in features if (found := signature(each)) is not None]))


def _texts(part: object) -> list[str]:
    """Every `text` of a draft. Compiling thousands of drafts to ask their worlds would take minutes."""
    if isinstance(part, dict):
        return [*([part["text"]] if "text" in part else []), *_texts(list(part.values()))]
    return [text for inner in part for text in _texts(inner)] if isinstance(part, list) else []
