"""Measures a writer on configs that no batch can hold, and so no model was trained on. The corpus is left alone."""

from concurrent.futures import Executor
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.generation import procedural
from narrative_assets.generation.configs import Config, ConfigSpace, brief_of, config_space
from narrative_assets.generation.writers.examples import commission_for, judge_for, judges
from narrative_assets.generation.writers.model import Commission, Task, attempts, usage
from narrative_assets.llm.cache import open_cache
from narrative_assets.llm.client import LLMClient
from narrative_assets.llm.errors import FatalError
from narrative_assets.llm.session import work_through
from narrative_assets.parallel import Progress, silently
from narrative_assets.quality.verdict import Verdict, judge
from narrative_assets.settings import Rubric, WriterSettings
from narrative_assets.store.schema.generation import EVALUATIONS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import content_id

# The most batches times the largest batch size.
FIRST_HELD_OUT = 10_000 * 10_000
_PART = "eval"


def held_out_configs(space: ConfigSpace, seed: int, count: int) -> list[Config]:
    if not 1 <= count <= space.size:
        raise NarrativeError(f"An evaluation takes 1 to {space.size:,} configs, not {count:,}.")
    # A space too small to reach past the batches lends its last configs instead.
    last = space.size - 1
    return [
        space.config(seed, FIRST_HELD_OUT + n if FIRST_HELD_OUT + count <= last else last - n) for n in range(count)
    ]


def evaluate(
    store: TableStore, writer: WriterSettings, configs: int, rollouts: int, progress: Progress = silently
) -> str:
    """Write the rollouts to `evaluations`, and give their `evaluation_id`. A stored reply is never asked for again."""
    space, settings = config_space(store), store.settings
    if rollouts < 1:
        raise NarrativeError("An evaluation takes at least one rollout of each config.")
    held_out = held_out_configs(space, settings.seed, configs)
    tasks = [Task(config, rollout) for config in held_out for rollout in range(rollouts)]
    commission = None if writer.name == "procedural" else commission_for(store, writer)
    rows = _by_model(store, commission, tasks, progress) if commission else _by_grammar(store, tasks, progress)
    recipe = commission.recipe if commission else None
    asked = [recipe, writer.reply_limit, writer.repairs, settings.rubric, space.fingerprint, settings.seed]
    name = content_id(msgspec.json.encode([*asked, configs, rollouts]))
    shared = {"evaluation_id": name, "writer": writer.name, "model": writer.model or None, "mode": writer.mode}
    rows.sort(key=itemgetter("config_id", "rollout"))
    store.write(EVALUATIONS, name, EVALUATIONS.frame(shared | row | {"recipe": recipe} for row in rows))
    return name


def _by_grammar(store: TableStore, tasks: list[Task], progress: Progress) -> list[dict[str, Any]]:
    rows, catalogue = [], config_space(store).catalogue
    for done, task in enumerate(tasks, 1):
        reply = draft_json(procedural.write_draft(task.config, store.settings.seed + task.rollout, catalogue))
        verdict = judge(reply, brief_of(task.config), store.settings.rubric)
        rows.append(_row(task, verdict) | {"attempts": 1, "status": "ok", "cost": 0.0, "reply": reply})
        progress(done, len(tasks))
    return rows


def _by_model(store: TableStore, commission: Commission, tasks: list[Task], progress: Progress) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    pool = judges(len(tasks), store.settings.workers)
    work = partial(_roll_out, commission, store.settings.rubric, pool, rows)
    with pool, store.lock(f"generations-{_PART}"), open_cache(store, _PART, exact=True) as journal:
        work_through(store, commission.writer, journal, tasks, work, progress)
    if all(row["status"] == "failed" for row in rows):
        raise FatalError(f"Every request to {commission.writer.model} failed, the first with: {rows[0]['rejection']}")
    return rows


async def _roll_out(
    commission: Commission, rubric: Rubric, pool: Executor, rows: list[dict[str, Any]], client: LLMClient, task: Task
) -> None:
    verdict_on = judge_for(task.config, rubric, pool)
    made = [attempt async for attempt in attempts(commission, client, task, verdict_on)]
    last = made[-1]
    # A refusal is the model's answer and scores nothing. A request that failed says nothing about the model.
    row = _row(task, None if last.status == "failed" else await verdict_on(last.reply or ""))
    if last.error:
        row["rejection"] = None if row.get("accepted") else f"{last.status}: {last.error}"
    row |= {"attempts": len(made), "status": last.status, "copied_share": last.copied_share, "reply": last.reply}
    rows.append(row | usage([entry for attempt in made for entry in client.used[attempt.generation_id]]))


def _row(task: Task, verdict: Verdict | None) -> dict[str, Any]:
    row: dict[str, Any] = {"config_id": task.config.config_id, "rollout": task.rollout}
    if verdict is not None:
        row |= verdict.scores | {"accepted": verdict.accepted, "rejection": verdict.rejection, "reward": verdict.reward}
    return row
