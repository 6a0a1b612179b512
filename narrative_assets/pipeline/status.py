"""How far each batch has come, and which of the store's files are missing or damaged. It changes nothing."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import polars as pl
from msgspec import Struct

from narrative_assets.phase.text_embeddings import EMBEDDINGS
from narrative_assets.pipeline.graph import STAGES, stages
from narrative_assets.pipeline.stage import Stage
from narrative_assets.settings import IMPORTED
from narrative_assets.store.catalog import damaged_catalog_files
from narrative_assets.store.schema import TABLES
from narrative_assets.store.schema.bench import BENCH_RESULTS
from narrative_assets.store.schema.corpus import WHOLE
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS, REQUESTS
from narrative_assets.store.schema.reviews import REVIEWS
from narrative_assets.store.schema.worlds import WORLDS
from narrative_assets.store.table_store import TableStore

_RESTORE = "Restore it from a copy. Failing that, remove it"
_COMMANDS = {REVIEWS: "review", BENCH_RESULTS: "bench"}


class Problem(Struct, frozen=True):
    """A file that is missing or damaged. One that `is_derived` can be rebuilt from the rest."""

    path: str
    fault: Literal["missing", "damaged"]
    remedy: str
    is_derived: bool


class BatchStatus(Struct, frozen=True):
    """The state of one batch. `behind` names the first asset whose rows are not up to date."""

    batch: str
    state: Literal["complete", "partial", "behind", "damaged"]
    configs: int
    answered: int
    worlds: int
    accepted: int
    behind: str | None
    problems: list[Problem]


class Status(Struct, frozen=True):
    """The state of a store: each batch that was started, the corpus's assets that are behind, and every problem."""

    batches: list[BatchStatus]
    behind: list[str]
    problems: list[Problem]


def store_status(store: TableStore) -> Status:
    """Check every file of the store."""
    started = {part for stage in stages(per_batch=True) for table in stage.tables for part in store.parts(table)}
    batches = [batch_status(store, batch) for batch in sorted(started)]
    problems = [*(problem for batch in batches for problem in batch.problems), *_other_problems(store)]
    return Status(batches, corpus_behind(store), problems)


def batch_status(store: TableStore, batch: str, verify: bool = True) -> BatchStatus:
    """Give the state of one batch. Without `verify` it is quick, and takes the files to be as their records say."""
    if verify and (problems := list(_stage_problems(store, batch, stages(per_batch=True)))):
        return BatchStatus(batch, "damaged", 0, 0, 0, 0, None, problems)
    configs, answers = store.read(CONFIGS, batch, "batch").height, store.read(GENERATIONS, batch, "config_id", "status")
    answered = answers.filter(pl.col("status") != "failed")["config_id"].n_unique() if configs else answers.height
    behind = next((stage.name for stage in stages(per_batch=True) if not stage.is_current(store, batch)), None)
    accepted = (
        [] if behind and store.damaged(batch, WORLDS) else list(store.read(WORLDS, batch, "accepted")["accepted"])
    )
    is_full = batch == IMPORTED or answered == store.settings.batch_size
    state: Literal["complete", "partial", "behind"] = "behind" if behind else "complete" if is_full else "partial"
    return BatchStatus(batch, state, configs, answered, len(accepted), sum(accepted), behind, [])


def corpus_behind(store: TableStore) -> list[str]:
    """Name the assets over all batches that lack some of them."""
    spanning = stages(per_batch=False) if store.parts(WORLDS) else []
    return [stage.name for stage in spanning if not stage.is_current(store, WHOLE)]


def _stage_problems(store: TableStore, part: str, some: list[Stage]) -> Iterator[Problem]:
    for stage in some:
        paths = stage.find_damage(store, part) if stage.find_damage else store.damaged(part, *stage.tables)
        yield from _problems(paths, stage.remedy)


def _other_problems(store: TableStore) -> Iterator[Problem]:
    yield from _problems(damaged_catalog_files(store.root))
    yield from _stage_problems(store, WHOLE, stages(per_batch=False))
    staged = {table for stage in STAGES for table in stage.tables}
    for table, part in ((each, part) for each in TABLES if each not in staged for part in store.parts(each)):
        if table in EMBEDDINGS.tables:
            yield from _problems(EMBEDDINGS.damaged(store, part))
        elif table in _COMMANDS:
            remedy = f", and run the same `narrative {_COMMANDS[table]}`, which makes it again from the stored replies."
            yield from _problems(store.damaged(part, table), _RESTORE + remedy)
        else:
            loss = (
                ". The worlds stay, but the record of spending is lost."
                if table == REQUESTS
                else ", and lose its rows."
            )
            yield from _problems(store.damaged(part, table), _RESTORE + loss)


def _problems(paths: Iterable[Path], remedy: str | None = None) -> Iterator[Problem]:
    """A file without a remedy of its own is derived."""
    for path in paths:
        fault: Literal["missing", "damaged"] = "damaged" if path.exists() else "missing"
        yield Problem(str(path), fault, remedy or "Run `narrative repair`.", is_derived=remedy is None)
