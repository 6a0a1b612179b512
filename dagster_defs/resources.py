"""What assets are given: the store, a DuckDB connection that sees it, and somewhere to report progress."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Protocol

import dagster as dg
import duckdb
from dagster_duckdb import DuckDBResource

from dagster_defs.heartbeat import alive
from narrative_assets.parallel import Progress
from narrative_assets.pipeline.per_world import Handover
from narrative_assets.store.catalog import define_views
from narrative_assets.store.table_store import TableStore, default_home


class StoreResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The folder that holds the corpus and its narrative.toml."""

    home: str

    def open(self) -> TableStore:
        return TableStore.create(Path(self.home))

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["StoreResource"]:
        with alive(self.open(), context.run.run_id) if context.run else nullcontext():
            yield self


class Watcher(Protocol):
    def watch(self, context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Progress: ...


class LogWatcher:
    """Writes each tenth of a step's progress to the run's log."""

    def watch(self, context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Progress:
        told = 0

        def report(done: int, total: int) -> None:
            nonlocal told
            if total and 10 * done // total > told:
                told = 10 * done // total
                context.log.info(f"{done:,} of {total:,}")

        return report


@contextmanager
def views(resource: DuckDBResource, store: TableStore, batch: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """The resource's connection, with views of the store or of one batch."""
    with resource.get_connection() as connection:
        define_views(connection, store.root, batch)
        yield connection


def default_resources() -> dict[str, object]:
    return {
        "store": StoreResource(home=str(default_home())),
        # In memory: a shared database file would let one open client fail every run.
        "duckdb": DuckDBResource(database=":memory:", connection_config={"autoinstall_known_extensions": False}),
        "watcher": LogWatcher(),
        "handover": dg.ResourceDefinition(lambda: Handover(), description="Rows that the judge makes for later steps."),
    }
