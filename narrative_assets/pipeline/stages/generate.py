"""Asks the writer for each config of a batch that it has not answered yet, or imports the user's files."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

import msgspec
import polars as pl
from msgspec import Meta

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config, stored_configs
from narrative_assets.generation.writers.base import (
    Attempt,
    Reviser,
    Task,
    Writer,
    WriterContext,
    attempts_of,
    labels_of,
    recipe_of,
)
from narrative_assets.generation.writers.registry import WriterChoice, make_writer
from narrative_assets.llm.errors import FatalError
from narrative_assets.parallel import Progress, silently
from narrative_assets.pipeline.stage import Stage, StageContext
from narrative_assets.pipeline.stages.validate import IMPORT_WRITER, OUTPUTS, accepted_attempts
from narrative_assets.settings import IMPORTED, WriterSettings
from narrative_assets.sources import Source, find_files, read_sources
from narrative_assets.store.schema.generation import GENERATIONS, REQUESTS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id

# A user's writer has no cache of replies, so a kill may cost it this many seconds of work.
_SAVE_SECONDS = 30


class Options(msgspec.Struct):
    """What one run may set."""

    paths: Annotated[tuple[str, ...], Meta(description="For the `imported` partition: files and folders to add.")]
    worlds: Annotated[int | None, Meta(description="Ask only for the batch's first configs, or with 0 for none.")]
    writer: Annotated[WriterSettings, Meta(description="What is left out comes from narrative.toml. Give no key here.")]


def generate(
    store: TableStore,
    batch: str,
    progress: Progress = silently,
    writer: WriterChoice | None = None,
    count: int | None = None,
) -> int:
    """Ask for the batch's first `count` configs, or all, and give the number of attempts added.

    The writer is that of narrative.toml unless one is given. If it raises, every attempt made until then is stored.
    """
    if count is not None and count < 0:
        raise NarrativeError(f"`worlds` must be 0 or more, not {count}.")
    if count == 0:
        return 0
    writer = make_writer(store, {} if writer is None else writer)
    with store.lock(f"generations-{batch}"):
        tasks = open_tasks(store, batch, stored_configs(store, batch)[:count], writer)
        context = WriterContext(batch, store.settings.seed, store.settings.rubric, progress)
        added = _store_attempts(store, batch, writer, tasks, attempts_of(writer, tasks, context) if tasks else ())
    if added and all(
        attempt.status == "failed" for made in _attempts(store, batch, writer).values() for attempt in made
    ):
        answered = pl.col("generation_id").is_in([row["generation_id"] for row in added])
        if store.read(REQUESTS, batch, "model", where=answered).is_empty():
            raise FatalError(f"Every request of batch {batch} failed, the first with: {added[0]['error']}")
    return len(added)


def open_tasks(store: TableStore, batch: str, configs: Sequence[Config], writer: Writer) -> list[Task]:
    """List the configs for which the writer may still be asked something."""
    earlier = _attempts(store, batch, writer)
    tasks = [Task(config, earlier=earlier.get(config.config_id, ())) for config in configs]
    if not isinstance(writer, Reviser):
        return [task for task in tasks if all(attempt.status == "failed" for attempt in task.earlier)]
    accepted = accepted_attempts(store, batch)
    return [
        task
        for task in tasks
        if not (task.earlier and writer.is_finished(task.earlier))
        and accepted.isdisjoint(attempt.generation_id for attempt in task.earlier)
    ]


def import_files(store: TableStore, paths: Sequence[Path], progress: Progress = silently) -> int:
    """Add files to the `imported` batch, and give the number of documents that it did not have yet."""
    files, _ = find_files(path.resolve() for path in paths)
    rows: list[dict[str, Any]] = []
    for done, file in enumerate(files, 1):
        rows += map(_imported_row, read_sources(file))
        progress(done, len(files))
    with store.lock(f"generations-{IMPORTED}"):
        known = set(store.read(GENERATIONS, IMPORTED, "generation_id")["generation_id"])
        _append(store, IMPORTED, new := [row for row in rows if row["generation_id"] not in known])
    return len(new)


def _attempts(store: TableStore, batch: str, writer: Writer) -> dict[int, list[Attempt]]:
    """Read this writer's stored attempts, by config and in order."""
    own = (pl.col("writer") == writer.name) & pl.col("recipe").eq_missing(recipe_of(writer))
    earlier = defaultdict(list)
    for row in store.read(GENERATIONS, batch, where=own).sort("attempt").iter_rows(named=True):
        earlier[row["config_id"]].append(msgspec.convert(row, Attempt))
    return earlier


def _store_attempts(
    store: TableStore, batch: str, writer: Writer, tasks: list[Task], attempts: Iterable[Attempt]
) -> list[dict[str, Any]]:
    counts, labels = {task.config.config_id: len(task.earlier) for task in tasks}, labels_of(writer)
    rows, saved, last_save = list[dict[str, Any]](), 0, math.inf
    try:
        for attempt in attempts:
            number = counts[attempt.config_id]
            counts[attempt.config_id] += 1
            name = attempt.generation_id or content_id(f"{labels} {attempt.config_id} {number}".encode())
            rows.append(
                msgspec.structs.asdict(attempt) | labels | {"batch": batch, "attempt": number, "generation_id": name}
            )
            last_save = min(last_save, time.monotonic())
            if time.monotonic() - last_save > _SAVE_SECONDS:
                _append(store, batch, rows[saved:])
                saved, last_save = len(rows), time.monotonic()
    finally:
        _append(store, batch, sorted(rows[saved:], key=itemgetter("config_id", "attempt")))
    return rows


def _append(store: TableStore, batch: str, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        store.write(GENERATIONS, batch, pl.concat([store.read(GENERATIONS, batch), GENERATIONS.frame(rows)]))


def _imported_row(source: Source) -> dict[str, Any]:
    row = {"batch": IMPORTED, "writer": IMPORT_WRITER, "attempt": 0, "source": source.name}
    if isinstance(source.content, str):
        result = {"status": "ok", "reply": source.content}
    else:
        fault = source.content.diagnostics[0]
        result = {"status": "unreadable", "error": f"{fault.code}: {fault.message}"}
    return {**row, **result, "generation_id": content_id("\0".join([source.name, *result.values()]).encode())}


def _run(context: StageContext) -> int:
    store, options = context.store, context.options
    if context.batch == IMPORTED:
        return import_files(store, [Path(path) for path in options.get("paths") or ()], context.progress)
    added = generate(store, context.batch, context.progress, options.get("writer"), options.get("worlds"))
    context.metadata["requests rows"] = store.read(REQUESTS, context.batch, "model").height
    return added


STAGE = Stage(
    "generated_storyworlds",
    "The writer's reply to each config, as received. For `imported`, the user's own files.",
    _run,
    deps=("configs",),
    tables=(GENERATIONS,),
    asks_a_model=True,
    find_damage=lambda store, batch: store.damaged(batch, GENERATIONS, owed=OUTPUTS.has_rows(store, batch)),
    remedy="Restore it from a copy. Failing that, remove it and repeat the `narrative run` or `import` that made it. "
    "No reply is bought twice.",
    options=Options,
)
