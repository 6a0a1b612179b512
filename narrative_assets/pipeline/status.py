"""How far each batch has come, and which of the store's files are missing or damaged. It changes nothing."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import polars as pl
from msgspec import Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.pipeline.graph import stages
from narrative_assets.store import records
from narrative_assets.store.assigned_splits import are_lost
from narrative_assets.store.batches import is_numbered
from narrative_assets.store.catalog import damaged_catalog_files
from narrative_assets.store.schema import DERIVED, TABLES
from narrative_assets.store.schema.corpus import ASSIGNED_SPLITS, REMOVALS, SPLITS, WHOLE
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS
from narrative_assets.store.schema.worlds import WORLDS
from narrative_assets.store.table import Table
from narrative_assets.store.table_store import REPAIR, RESTORE, TableStore, remedy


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
    """The state of a store: each batch that was started, the corpus's assets that are behind, and every problem.

    `removed` counts the removed worlds, and `ignored` lists the stray files among the tables.
    """

    batches: list[BatchStatus]
    behind: list[str]
    problems: list[Problem]
    removed: int = 0
    ignored: list[str] = []


class FileFault(NamedTuple):
    """A problem, with the part of a table that has it."""

    table: Table
    part: str
    problem: Problem


def store_status(store: TableStore) -> Status:
    """Check every file of the store."""
    batches, batched = [batch_status(store, batch) for batch in started_batches(store)], _batch_tables()
    problems = [Problem(str(path), "damaged", REPAIR, True) for path in damaged_catalog_files(store.root)]
    problems += [found.problem for found in file_faults(store, [each for each in TABLES if each not in batched])]
    problems = [*(problem for batch in batches for problem in batch.problems), *problems]
    removed = 0 if store.damaged(WHOLE, REMOVALS) else store.read(REMOVALS, WHOLE, "world_id").height
    ignored = [str(path) for table in TABLES for path in records.strays(store.root, table)]
    return Status(batches, corpus_behind(store), problems, removed, ignored)


def started_batches(store: TableStore) -> list[str]:
    """List the batches that have a file in any table."""
    return sorted({part for table in _batch_tables() for part in store.parts(table)})


def unfinished(store: TableStore, batches: Iterable[str]) -> list[str]:
    """Keep the batches that are behind or damaged, without hashing a file whose size and time are unchanged."""
    return [batch for batch in batches if batch_status(store, batch, verify=False).state in ("behind", "damaged")]


def batch_status(store: TableStore, batch: str, verify: bool = True) -> BatchStatus:
    """Give the state of one batch. Without `verify`, no file is hashed if its size and time are unchanged."""
    if problems := [found.problem for table in _batch_tables() for found in _faults(store, table, [batch], verify)]:
        return BatchStatus(batch, "damaged", 0, 0, 0, 0, None, problems)
    configs, answers = store.read(CONFIGS, batch, "batch").height, store.read(GENERATIONS, batch, "config_id", "status")
    answered = answers.filter(pl.col("status") != "failed")["config_id"].n_unique() if configs else answers.height
    behind = next(_behind(store, batch), None)
    accepted = store.read(WORLDS, batch, "accepted")["accepted"]
    is_full = not is_numbered(batch) or answered == store.settings.batch_size
    state: Literal["complete", "partial", "behind"] = "behind" if behind else "complete" if is_full else "partial"
    return BatchStatus(batch, state, configs, answered, len(accepted), sum(accepted), behind, [])


def corpus_behind(store: TableStore) -> list[str]:
    """Name the assets over all batches that lack some of them."""
    return list(_behind(store, WHOLE)) if store.parts(WORLDS) else []


def file_faults(store: TableStore, tables: Iterable[Table] = TABLES) -> Iterator[FileFault]:
    """Hash every file of these tables, and yield those that are lost or damaged."""
    for table in tables:
        yield from _faults(store, table, store.parts(table), thorough=True)


def _batch_tables() -> list[Table]:
    return [table for stage in stages(per_batch=True) for table in stage.tables]


def _behind(store: TableStore, part: str) -> Iterator[str]:
    for stage in stages(per_batch=part != WHOLE):
        try:
            if not stage.is_current(store, part):
                yield stage.name
        except NarrativeError:
            if not store.damaged(WHOLE, REMOVALS) and part != WHOLE:
                raise
            yield stage.name  # It rests on a damaged file, which is listed among the problems.


def _faults(store: TableStore, table: Table, parts: Iterable[str], thorough: bool) -> Iterator[FileFault]:
    for part in parts:
        if fault := records.fault(store.root, table, part, thorough=thorough):
            is_last_copy = table in (SPLITS, ASSIGNED_SPLITS) and are_lost(store)
            advice, derived = (RESTORE, False) if is_last_copy else (remedy(table), table in DERIVED)
            problem = Problem(str(store.path(table, part)), fault, advice, derived)
            yield FileFault(table, part, problem)
