"""Trains bag-of-words classifiers on exported tasks, and tests them on held-out plots.

One that sees no history must stay near chance. One that sees the whole story shows what words alone can do.
"""

import argparse
import json
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

import narrative_assets as na
from narrative_assets.evaluation.tasks import KINDS, Task, task_from_row

TEST_PLOTS = ["bequest", "escape", "heist", "negotiation", "siege", "treatment"]
BAR = 0.05
BUCKETS, STEPS, RATE, PENALTY = 2**20, 150, 0.2, 1e-3
# What the classifier is shown beside the question and its choices.
VIEWS: dict[str, Callable[[Task], str]] = {
    "question and choices": lambda task: "",
    "last scene": lambda task: task.story.rpartition("\n\n")[2],
    "whole story": lambda task: task.story,
}


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def features(task: Task, context: str) -> dict[int, float]:
    """Describe choice A less choice B: its words, its overlap with what is shown, and its words crossed with those."""
    question, shown, found = words(task.question), words(context), {0: 1.0}

    def add(name: str, value: float) -> None:
        bucket = zlib.crc32(name.encode()) % BUCKETS
        found[bucket] = found.get(bucket, 0.0) + value

    first, second = map(words, task.choices)
    for sign, own, other in ((1, first, second), (-1, second, first)):
        grams = {"word": set(own) - set(other), "bigram": set(pairwise(own)) - set(pairwise(other))}
        add("length", sign * len(own) / 50)
        for gram in (*grams["word"], *grams["bigram"]):
            add(f"has {gram}", sign / 5)
        for place, text in (("question", question), ("context", shown)):
            for size, present in (("word", set(text)), ("bigram", set(pairwise(text)))):
                add(f"{size} overlap {place}", sign * len(grams[size] & present) / max(1, len(grams[size])))
            # Where the choices differ by a word or two, such as "better" and "worse", each gets its own bag of words.
            for label in grams["word"] if len(grams["word"]) <= 2 else ():
                for word in set(text):
                    add(f"{label} with {place} {word}", sign / 10)
    return found


class Matrix:
    """The features of some tasks, as a sparse matrix."""

    def __init__(self, tasks: Sequence[Task], view: Callable[[Task], str]) -> None:
        described = [features(task, view(task)) for task in tasks]
        self.rows = np.repeat(np.arange(len(tasks)), list(map(len, described)))
        self.columns = np.array([column for each in described for column in each])
        self.values = np.array([value for each in described for value in each.values()])
        self.is_first = np.array([task.answer == "A" for task in tasks])

    def logits(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, weights[self.columns] * self.values)


def accuracy(train: Sequence[Task], test: Sequence[Task], view: Callable[[Task], str]) -> float:
    """Fit a logistic regression by Adagrad, and give its accuracy on the test tasks."""
    known, unseen = Matrix(train, view), Matrix(test, view)
    used, columns = np.unique(known.columns, return_inverse=True)
    weights, squares = np.zeros(BUCKETS), np.full(len(used), 1e-8)
    for _ in range(STEPS):
        errors = (1 + np.tanh(known.logits(weights) / 2)) / 2 - known.is_first
        gradient = np.bincount(columns, errors[known.rows] * known.values) / len(train) + PENALTY * weights[used]
        squares += gradient**2
        weights[used] -= RATE * gradient / np.sqrt(squares)
    return float(np.mean((unseen.logits(weights) > 0) == unseen.is_first))


def exported(folder: Path, worlds: int, seed: int, workers: int) -> dict[str, list[Task]]:
    """Build a store with plots held out, and read its export of tasks."""
    (folder / "store").mkdir(parents=True, exist_ok=True)
    settings = f"seed = {seed}\nworkers = {workers}\n\n[splits]\ntest_plots = {json.dumps(TEST_PLOTS)}\n"
    (folder / "store" / "narrative.toml").write_text(settings)
    store = na.Store.create(folder / "store")
    store.build(worlds)
    store.export("tasks", folder / "tasks", pairs=2)
    lines = {split: (folder / "tasks" / f"{split}.jsonl").read_bytes().splitlines() for split in ("train", "test")}
    return {split: [task_from_row(json.loads(line)) for line in each] for split, each in lines.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=600)
    parser.add_argument("--seed", type=int, default=3011)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="where to keep the store and the export")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        splits = exported(options.folder or Path(temporary), options.worlds, options.seed, options.workers)
    print(f"| Kind | Worlds that give it | Train | Test | {' | '.join(VIEWS)} |\n|{'---|' * (4 + len(VIEWS))}")
    worlds, missed = {task.world_id for tasks in splits.values() for task in tasks}, []
    for kind in KINDS:
        train, test = ([task for task in tasks if task.kind == kind] for tasks in splits.values())
        if not (train and test):
            sys.exit(f"There is no task of the kind {kind} in one of the splits. Use more worlds.")
        scores = {name: accuracy(train, test, view) for name, view in VIEWS.items()}
        missed += [f"{kind}, {name}" for name in list(VIEWS)[:2] if abs(scores[name] - 0.5) > BAR]
        share = len({task.world_id for task in train + test}) / len(worlds)
        figures = " | ".join(f"{score:.1%}" for score in scores.values())
        print(f"| `{kind}` | {share:.0%} | {len(train):,} | {len(test):,} | {figures} |", flush=True)
    if missed:
        sys.exit(f"More than {BAR:.0%} from chance: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
