"""Bringing worlds into the corpus from files, exports and other stores, and taking worlds out of it."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.parallel import Progress
from narrative_assets.pipeline.build import Runner, catch_up, finish
from narrative_assets.pipeline.exported_worlds import ExportIndex
from narrative_assets.pipeline.freshness import require_judged, require_splits
from narrative_assets.pipeline.imports import import_files
from narrative_assets.pipeline.merging import Bridge, Intake, bridges, splits_in_force, store_chunks, take_in
from narrative_assets.pipeline.status import unfinished
from narrative_assets.progress import ProgressDisplay
from narrative_assets.sources import named_as_exported
from narrative_assets.store.batches import most_worlds, outside_batches
from narrative_assets.store.lookup import judged_ids, whole_id
from narrative_assets.store.queries import CANDIDATES, sql_error
from narrative_assets.store.schema.corpus import REMOVALS, WHOLE
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS, REQUESTS
from narrative_assets.store.schema.worlds import ORIGINS, WORLDS
from narrative_assets.store.table_store import TableStore, is_store
from narrative_assets.store.user_sql import refuse_writes

NO_REASON = "no reason given"


@dataclass(frozen=True)
class Added:
    """The result of an import or a merge.

    It counts the worlds that are new and the earlier versions that edited files replaced. `bridges` are the
    duplicates that had been in different splits.
    """

    worlds: int
    replaced: int
    bridges: tuple[Bridge, ...]


def add(store: TableStore, runner: Runner, paths: Sequence[Path], display: ProgressDisplay) -> Added:
    """Import files and folders, and take them through every stage."""
    return _bring_in(store, runner, display, lambda progress: import_files(store, paths, progress))


def merge_source(folder: Path) -> TableStore | ExportIndex:
    """Open what is to be merged without changing it, and raise unless it is whole."""
    folder = folder.expanduser().resolve()
    if is_store(folder):
        other = TableStore.open(folder, upgrade=False)
        for table in (CONFIGS, GENERATIONS, REQUESTS, ORIGINS, REMOVALS):
            for part in other.parts(table):
                other.checked_path(table, part)
        try:
            require_judged(other)
            require_splits(other)
        except NarrativeError as error:
            raise NarrativeError(f"In the store {folder}: {error}") from error
        return other
    if not named_as_exported(folder):
        raise NarrativeError(f"{folder} is neither a store nor an export. `narrative import` takes other files.")
    (index := ExportIndex(folder)).check()
    return index


def merge(store: TableStore, runner: Runner, source: TableStore | ExportIndex, display: ProgressDisplay) -> Added:
    """Bring in the worlds of another store or of an export, and judge them by this store's rubric."""
    if isinstance(source, TableStore) and source.root == store.root:
        raise NarrativeError(f"{store.root} is this store. Name another, or set NARRATIVE_HOME.")

    def take(progress: Progress) -> Intake:
        intake = Intake()
        if isinstance(source, ExportIndex):
            source.merge_into(store, intake)
            return import_files(store, source.edited, intake=intake)
        # What was removed there stays removed, unless this store has that world already.
        _record(store, source.read(REMOVALS, WHOLE).filter(~pl.col("world_id").is_in(judged_ids(store))))
        take_in(store, store_chunks(source, most_worlds(store), progress), intake)
        return intake

    return _bring_in(store, runner, display, take)


def select_removals(
    store: TableStore, ids: Collection[str] | None, where: str | None, undo: bool = False
) -> pl.DataFrame:
    """Find the `world_id` and `title` of the named worlds, or of those that meet a condition, that would change."""
    if (ids is None) == (where is None):
        raise NarrativeError("Name the worlds by their ids or by a condition (--where), and not by both.")
    if not all(isinstance(each, str) and each for each in ids or ()):
        raise NarrativeError("A world's id is a string such as '3f2a9c'.")
    gone = store.read(REMOVALS, WHOLE, "world_id")
    with store.connect() as connection:
        # The condition sees every world, since those that are to come back are hidden otherwise.
        connection.execute("CREATE OR REPLACE MACRO is_removed(id) AS false")
        named = [whole_id(store, connection, each.strip().lower()) for each in ids or ()]
        condition = "world_id IN (SELECT unnest($1::VARCHAR[]))" if where is None else f"({where}\n)"
        query = (
            f"SELECT DISTINCT world_id, title FROM ({CANDIDATES}) LEFT JOIN (SELECT world_id, reason FROM removals)"
            f" USING (world_id) WHERE {condition} ORDER BY world_id"
        )
        try:
            refuse_writes(connection, store.root, query)
            found = pl.DataFrame(connection.sql(query, params=[named] if where is None else None))
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise NarrativeError(f"Cannot select the worlds: {sql_error(error)}") from error
    return found.join(gone, on="world_id", how="semi" if undo else "anti", maintain_order="left")


def remove(store: TableStore, runner: Runner, worlds: pl.DataFrame, reason: str | None) -> None:
    """Take these worlds out of every view, the index and the figures. Their rows and replies stay in the files."""
    why = " ".join((reason or "").encode(errors="replace").decode().split()) or NO_REASON
    _record(store, worlds.with_columns(reason=pl.lit(why), removed=time.time()))
    _refresh(store, runner, worlds)


def restore(store: TableStore, runner: Runner, worlds: pl.DataFrame) -> None:
    """Undo the removal of these worlds."""
    with store.lock(REMOVALS.name):
        if worlds.height:
            store.write(REMOVALS, WHOLE, store.read(REMOVALS, WHOLE).join(worlds, on="world_id", how="anti"))
    _refresh(store, runner, worlds)


def _record(store: TableStore, removals: pl.DataFrame) -> None:
    if removals.height:
        with store.lock(REMOVALS.name):
            rows = pl.concat([store.read(REMOVALS, WHOLE), removals])
            store.write(REMOVALS, WHOLE, rows.unique("world_id", keep="first", maintain_order=True))


def _refresh(store: TableStore, runner: Runner, worlds: pl.DataFrame) -> None:
    if worlds.height:
        among = pl.col("world_id").is_in(worlds["world_id"].implode())
        catch_up(
            runner, [each for each in store.parts(WORLDS) if store.read(WORLDS, each, "batch", where=among).height]
        )
        finish(store, runner)


def _bring_in(store: TableStore, runner: Runner, display: ProgressDisplay, take: Callable[[Progress], Intake]) -> Added:
    # Worlds are known by their ids, so what a stopped import or merge has stored is judged first.
    catch_up(runner, unfinished(store, outside_batches(store)))
    before, splits = judged_ids(store), splits_in_force(store)
    with display.step("reading") as progress:
        intake = take(progress)
    catch_up(runner, sorted(intake.batches))
    finish(store, runner)
    return Added(len(judged_ids(store) - before), intake.replaced, tuple(bridges(store, splits, intake.splits)))
