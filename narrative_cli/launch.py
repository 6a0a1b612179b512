"""Runs Dagster jobs in this process, with their history in the store and their progress on stderr."""

import sqlite3
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.errors import DagsterAssetCheckFailedError  # Dagster raises it, but does not export it.
from rich import progress as bars
from rich.console import Console

from dagster_defs.definitions import defs
from dagster_defs.heartbeat import fail_dead_runs
from dagster_defs.instance import dagster_home
from dagster_defs.resources import StoreResource
from narrative_assets.errors import NarrativeError
from narrative_assets.parallel import Progress
from narrative_assets.store.table_store import TableStore
from narrative_cli.terminal import note


class Launcher:
    """Also the jobs' `watcher` resource: a bar for each step on a terminal, and a line for each quarter elsewhere."""

    def __init__(self, store: TableStore, instance: dg.DagsterInstance, display: bars.Progress) -> None:
        self._store = store
        self._instance = instance
        self._display = display
        self._batch: str | None = None

    def run(
        self, job: str, batch: str | None = None, ops: Mapping[str, Any] | None = None
    ) -> dg.ExecuteInProcessResult:
        """`ops` has the config of each asset or op that needs any."""
        self._batch = batch
        try:
            result = defs.resolve_job_def(job).execute_in_process(
                run_config={
                    "ops": {name: {"config": config} for name, config in (ops or {}).items()},
                    "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                },
                instance=self._instance,
                partition_key=batch,
                # A daemon must not revive a command that the user has killed.
                tags={"dagster/max_retries": "0"},
                resources={"store": StoreResource(home=str(self._store.root)), "watcher": self},
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except DagsterAssetCheckFailedError as error:
            raise NarrativeError(f"Batch {batch} is damaged: {error}. `narrative ui` shows the rows.") from error
        finally:
            for task in self._display.task_ids:
                self._display.remove_task(task)
        for check in result.get_asset_check_evaluations():
            if not check.passed:
                note(f"batch {batch}: {check.description}")
        return result

    def watch(self, context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Progress:
        name = context.op_def.name if self._batch is None else f"batch {self._batch}: {context.op_def.name}"
        task = self._display.add_task(name, total=None, visible=False)
        told = 0

        def report(done: int, total: int) -> None:
            nonlocal told
            self._display.update(task, completed=done, total=total, visible=done < total)
            if total and 4 * done // total > told and (done >= total or self._display.disable):
                told = 4 * done // total
                note(f"{name} {done:,}/{total:,}")

        return report


@contextmanager
def launcher(store: TableStore) -> Iterator[Launcher]:
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
    )
    display = bars.Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    try:
        with dg.DagsterInstance.from_config(str(dagster_home(store))) as instance, display:
            fail_dead_runs(store, instance)
            yield Launcher(store, instance, display)
    except (sqlite3.Error, sqlalchemy.exc.DatabaseError) as error:
        raise NarrativeError(
            f"Dagster cannot keep its history in {store.root / 'dagster'}: {getattr(error, 'orig', error)}. "
            "Free some space if the disk is full. If that folder is damaged, remove it: it holds no part of the corpus."
        ) from error
