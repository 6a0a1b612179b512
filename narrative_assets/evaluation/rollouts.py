"""Measures a writer on configs that no batch can hold, and so no model was trained on. The corpus is left alone."""

from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.generation import procedural
from narrative_assets.generation.configs import Config, ConfigSpace, config_space
from narrative_assets.generation.writers.base import (
    EVALUATION,
    Attempt,
    Task,
    Writer,
    WriterContext,
    attempts_of,
    labels_of,
)
from narrative_assets.generation.writers.model import ModelWriter, total_usage
from narrative_assets.generation.writers.registry import WriterChoice, make_writer
from narrative_assets.llm.errors import FatalError
from narrative_assets.parallel import Progress, silently
from narrative_assets.quality.custom import rubric_fingerprint
from narrative_assets.quality.verdict import JUDGE_VERSION
from narrative_assets.settings import SCORE_NAMES
from narrative_assets.store.files import write_bytes
from narrative_assets.store.schema.generation import EVALUATIONS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id

# The most batches times the largest batch size.
FIRST_HELD_OUT = 10_000 * 10_000
_ANSWERS = "state/evaluation_answers"


def held_out_configs(space: ConfigSpace, seed: int, count: int) -> list[Config]:
    """List configs that lie beyond every batch."""
    if not 1 <= count <= space.size:
        raise NarrativeError(f"An evaluation takes 1 to {space.size:,} configs, not {count:,}.")
    # A space too small to reach past the batches lends its last configs instead.
    last = space.size - 1
    return [
        space.config(seed, FIRST_HELD_OUT + n if FIRST_HELD_OUT + count <= last else last - n) for n in range(count)
    ]


def evaluate(
    store: TableStore, choice: WriterChoice, configs: int, rollouts: int, progress: Progress = silently
) -> str:
    """Write the rollouts to `evaluations`, and give their `evaluation_id`. A stored reply is never asked for again."""
    space, settings = config_space(store), store.settings
    if rollouts < 1:
        raise NarrativeError("An evaluation takes at least one rollout of each config.")
    held_out = held_out_configs(space, settings.seed, configs)
    tasks = [Task(config, rollout) for config in held_out for rollout in range(rollouts)]
    writer, context = make_writer(store, choice), WriterContext(EVALUATION, settings.seed, settings.rubric, progress)
    with store.lock(f"generations-{EVALUATION}"):
        made = _attempts(store, writer, tasks, context)
    rows = [_row(task, made[task.config.config_id, task.rollout], context) for task in tasks]
    if all(row["status"] == "failed" for row in rows):
        raise FatalError(
            f"Every request to {getattr(writer, 'model', writer.name)} failed, the first with: {rows[0]['rejection']}"
        )
    labels = labels_of(writer)
    limits = [writer.settings.reply_limit, writer.settings.repairs] if isinstance(writer, ModelWriter) else []
    versions = [JUDGE_VERSION, procedural.VERSION if writer.name == "procedural" else None]
    asked = [labels, limits, versions, rubric_fingerprint(settings.rubric), space.fingerprint, settings.seed]
    name = content_id(msgspec.json.encode([*asked, configs, rollouts]))
    rows.sort(key=itemgetter("config_id", "rollout"))
    store.write(EVALUATIONS, name, EVALUATIONS.frame({"evaluation_id": name, **labels, **row} for row in rows))
    return name


def _attempts(
    store: TableStore, writer: Writer, tasks: list[Task], context: WriterContext
) -> dict[tuple[int, int], list[Attempt]]:
    """Run the writer, and give its attempts by config and rollout.

    A user's writer has no cache of replies, so each of its answers is saved as it comes, and is not asked for again.
    """
    made: dict[tuple[int, int], list[Attempt]] = defaultdict(list)
    files: dict[tuple[int, int], Path] = {}
    if writer.fingerprint is not None and not isinstance(writer, ModelWriter):
        for task in tasks:
            name = content_id(msgspec.json.encode([labels_of(writer), context.seed, task.config, task.rollout]))
            files[task.config.config_id, task.rollout] = store.root / _ANSWERS / f"{name}.json"
    made.update({key: _saved(file) for key, file in files.items() if file.exists()})
    owed = [task for task in tasks if (task.config.config_id, task.rollout) not in made]
    for attempt in attempts_of(writer, owed, context) if owed else ():
        made[key := (attempt.config_id, attempt.rollout)].append(attempt)
        if key in files and attempt.status != "failed":
            write_bytes(files[key], msgspec.json.encode(made[key]))
    return made


def _saved(file: Path) -> list[Attempt]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=list[Attempt])
    except (OSError, msgspec.MsgspecError) as error:
        raise NarrativeError(f"Cannot read {file} ({error}). Remove it, and the writer is asked again.") from None


def _row(task: Task, made: list[Attempt], context: WriterContext) -> dict[str, Any]:
    last = made[-1] if made else task.fail("the writer gave no answer")
    row = msgspec.structs.asdict(last) | total_usage(made) | {"attempts": len(made)}
    # A refusal is the model's answer and scores nothing. A request that failed says nothing about the model.
    if last.status != "failed":
        verdict = context.judge(task, last.reply or "")
        row |= {name: verdict.scores[name] for name in SCORE_NAMES}
        row |= {"accepted": verdict.accepted, "rejection": verdict.rejection, "reward": verdict.reward}
    if last.error and not row.get("accepted"):
        row["rejection"] = f"{last.status}: {last.error}"
    return row
