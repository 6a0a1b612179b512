"""Asks the writer for each config of a batch that it has not answered yet."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec
import polars as pl

from narrative_assets.generation import procedural
from narrative_assets.generation.catalogues import Catalogue
from narrative_assets.generation.configs import Config, config_space, stored_configs
from narrative_assets.generation.writers.examples import commission_for, judge_for, judges
from narrative_assets.generation.writers.model import Attempt, Commission, Task, attempts, is_settled, usage
from narrative_assets.generation.writers.registry import writer_for
from narrative_assets.llm.cache import open_cache
from narrative_assets.llm.client import LLMClient
from narrative_assets.llm.errors import FatalError
from narrative_assets.llm.session import work_through
from narrative_assets.parallel import Progress, in_chunks, silently
from narrative_assets.settings import WriterSettings
from narrative_assets.store.schema.generation import GENERATIONS, REQUESTS
from narrative_assets.store.schema.worlds import ORIGINS, WORLDS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import content_id


def generate(
    store: TableStore,
    batch: str,
    progress: Progress = silently,
    writer: WriterSettings | None = None,
    count: int | None = None,
) -> int:
    """Gives the number of attempts added. `count` keeps the writer to the batch's first configs.

    The writer is that of narrative.toml unless one is given. If a model can answer no more, this raises FatalError,
    having stored every attempt made until then.
    """
    writer = writer or writer_for(store, {})
    with store.lock(f"generations-{batch}"):
        configs = stored_configs(store, batch)[:count]
        if writer.name == "procedural":
            return _by_grammar(store, batch, configs, progress)
        return _by_model(store, batch, configs, commission_for(store, writer), progress)


def _by_grammar(store: TableStore, batch: str, configs: Sequence[Config], progress: Progress) -> int:
    answered = set(store.read(GENERATIONS, batch, "config_id", where=pl.col("writer") == "procedural")["config_id"])
    missing = [config for config in configs if config.config_id not in answered]
    if missing:
        write = partial(_procedural_rows, batch, store.settings.seed, config_space(store).catalogue)
        chunks = in_chunks(write, missing, store.settings.workers, progress)
        _append(store, batch, [row for chunk in chunks for row in chunk])
    return len(missing)


def _by_model(
    store: TableStore, batch: str, configs: Sequence[Config], commission: Commission, progress: Progress
) -> int:
    earlier = stored_attempts(store, batch, commission.recipe)
    tasks, writer = open_tasks(store, batch, configs, commission.writer, earlier), commission.writer
    rows: list[dict[str, Any]] = []

    async def work(client: LLMClient, task: Task) -> None:
        async for attempt in attempts(commission, client, task, judge_for(task.config, store.settings.rubric, pool)):
            # A reply that a later attempt uses again counts only for the first.
            bought = usage(client.journal.bought_for(attempt.generation_id))
            rows.append(_model_row(batch, commission, task.config, attempt) | bought)

    if tasks:
        with open_cache(store, batch) as journal, judges(len(tasks), store.settings.workers) as pool:
            try:
                work_through(store, writer, journal, tasks, work, progress)
            finally:
                _append(store, batch, sorted(rows, key=itemgetter("config_id", "attempt")))
    answered = pl.col("generation_id").is_in([row["generation_id"] for row in rows])
    statuses = {row["status"] for row in rows} | {attempt.status for made in earlier.values() for attempt in made}
    if rows and statuses == {"failed"} and not store.read(REQUESTS, batch, "model", where=answered).height:
        raise FatalError(f"Every request of batch {batch} failed, the first with: {rows[0]['error']}")
    return len(rows)


def stored_attempts(store: TableStore, batch: str, recipe: str) -> dict[int, list[Attempt]]:
    """By config, in order."""
    rows = store.read(GENERATIONS, batch, "config_id", *Attempt.__struct_fields__, where=pl.col("recipe") == recipe)
    earlier: dict[int, list[Attempt]] = defaultdict(list)
    for row in rows.sort("attempt").to_dicts():
        earlier[row["config_id"]].append(msgspec.convert(row, Attempt))
    return dict(earlier)


def open_tasks(
    store: TableStore,
    batch: str,
    configs: Sequence[Config],
    writer: WriterSettings,
    earlier: Mapping[int, list[Attempt]],
) -> list[Task]:
    """The configs for which a model may still be asked something."""
    passed = store.read(WORLDS, batch, "world_id", where=pl.col("accepted"))
    accepted = set(store.read(ORIGINS, batch).join(passed, on="world_id")["generation_id"])
    tasks = (Task(config, earlier=earlier.get(config.config_id, ())) for config in configs)
    return [
        task
        for task in tasks
        if not is_settled(writer, task.earlier) and accepted.isdisjoint(made.generation_id for made in task.earlier)
    ]


def _append(store: TableStore, batch: str, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        store.write(GENERATIONS, batch, pl.concat([store.read(GENERATIONS, batch), GENERATIONS.frame(rows)]))


def _model_row(batch: str, commission: Commission, config: Config, attempt: Attempt) -> dict[str, Any]:
    writer = commission.writer
    return msgspec.structs.asdict(attempt) | {
        "batch": batch,
        "config_id": config.config_id,
        "writer": writer.name,
        "model": writer.model,
        "mode": writer.mode,
        "recipe": commission.recipe,
        "prompt": None if writer.mode == "prose" else msgspec.json.encode(commission.first_messages(config)).decode(),
        "injected": [passage.source for passage in commission.injected(config)] if commission.shelf else None,
    }


def _procedural_rows(batch: str, seed: int, catalogue: Catalogue, configs: Sequence[Config]) -> list[dict[str, Any]]:
    return [
        {
            "batch": batch,
            "generation_id": content_id(f"procedural {procedural.VERSION} {seed} {config.config_id}".encode()),
            "config_id": config.config_id,
            "writer": "procedural",
            "mode": "draft",
            "attempt": 0,
            "status": "ok",
            "cost": 0.0,
            "reply": draft_json(procedural.write_draft(config, seed, catalogue)),
        }
        for config in configs
    ]
