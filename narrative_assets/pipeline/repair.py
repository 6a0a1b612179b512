"""Rebuilding what is damaged or behind, and going on without what cannot be rebuilt."""

import time
from pathlib import Path

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import has_grown
from narrative_assets.pipeline.build import Runner, catch_up
from narrative_assets.pipeline.status import FileFault, file_faults, started_batches, unfinished
from narrative_assets.store import records
from narrative_assets.store.batches import is_numbered
from narrative_assets.store.catalog import damaged_catalog_files
from narrative_assets.store.schema import TABLES
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS
from narrative_assets.store.table import Table
from narrative_assets.store.table_store import TableStore

SET_ASIDE = "set-aside"


def repair(store: TableStore, runner: Runner, accept_loss: bool = False) -> int:
    """Rebuild what is damaged or behind from the stored replies, and give the number of batches that needed it.

    With `accept_loss`, a file that cannot be rebuilt is taken as it is if it is sound, and is otherwise set aside.
    """
    faults = list(file_faults(store))
    for found in (each for each in faults if not each.problem.is_derived):
        if not accept_loss:
            lost = found.problem
            raise NarrativeError(f"{lost.path} is {lost.fault}, and cannot be rebuilt from the rest. {lost.remedy}")
        _give_up(store, found)
    for found in (each for each in faults if each.problem.is_derived):
        # Its record stays, so that readers refuse until it is rebuilt. Only a search rebuilds a cache.
        Path(found.problem.path).unlink(missing_ok=True)
        if found.table.is_cache:
            records.forget(store.root, found.table, found.part)
    for path in list(damaged_catalog_files(store.root)):
        path.unlink()
    TableStore.open(store.root)  # Opening it writes the catalog again, if that was among them.
    for table in TABLES:
        for part in store.parts(table):
            records.renew(store.root, table, part)

    batches, errors = unfinished(store, started_batches(store)), []
    for batch in batches:
        try:
            catch_up(runner, [batch])
        except NarrativeError as error:
            errors.append(error)
    if errors:
        raise NarrativeError(
            f"Of {len(batches):,} batches, {len(errors):,} could not be rebuilt. The first: {errors[0]}"
        )
    runner.refresh_corpus()
    return len(batches)


def _give_up(store: TableStore, found: FileFault) -> None:
    table, part = found.table, found.part
    records.forget(store.root, table, part)
    if store.path(table, part).exists() and records.is_ours(store.root, table, part):
        return
    _set_aside(store, table, part)
    # Other configs cannot be drawn again, and a reply without its config cannot be judged.
    if table is CONFIGS and (not is_numbered(part) or has_grown(store)):
        _set_aside(store, GENERATIONS, part)
        store.write(GENERATIONS, part, GENERATIONS.frame())


def _set_aside(store: TableStore, table: Table, part: str) -> None:
    if (path := store.path(table, part)).exists():
        (folder := store.root / SET_ASIDE).mkdir(exist_ok=True)
        path.rename(folder / f"{table.name}-{part}-{time.time_ns()}.parquet")
