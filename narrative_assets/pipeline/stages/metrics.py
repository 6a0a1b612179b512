"""The quality and diversity figures of a batch, and of the whole corpus."""

import duckdb
import polars as pl

from narrative_assets.generation.configs import config_space
from narrative_assets.store.queries import queries
from narrative_assets.store.schema.corpus import CORPUS_METRICS, QUALITY_METRICS, WHOLE
from narrative_assets.store.table import Table
from narrative_assets.store.table_store import TableStore


def measure_batch(store: TableStore, batch: str, connection: duckdb.DuckDBPyConnection) -> int:
    """The connection sees only this batch. Gives the number of metrics, or 0 if none changed."""
    with store.lock(f"metrics-{batch}"):
        rows = _measure(connection, "batch").with_columns(batch=pl.lit(batch))
        return _keep(store, QUALITY_METRICS, batch, rows)


def measure_corpus(store: TableStore, connection: duckdb.DuckDBPyConnection) -> int:
    """The connection sees every batch. Gives the number of metrics, or 0 if none changed."""
    with store.lock(f"metrics-{WHOLE}"):
        connection.execute(f"SET VARIABLE possible_configs = '{config_space(store).size}'::DOUBLE")
        return _keep(store, CORPUS_METRICS, WHOLE, _measure(connection, "corpus"))


def _measure(connection: duckdb.DuckDBPyConnection, scope: str) -> pl.DataFrame:
    """Runs the queries in sql/metrics, and those in its folder for this scope."""
    rows = [
        # Rounded, because the order in which DuckDB's threads add changes the last digits.
        {"metric": metric, "value": float(f"{value:.12g}"), "method": method}
        for query in (*queries("metrics").values(), *queries(f"metrics/{scope}").values())
        for metric, value, method in connection.execute(query).fetchall()
        if value is not None
    ]
    return CORPUS_METRICS.frame(rows).sort("metric")


def _keep(store: TableStore, table: Table, part: str, rows: pl.DataFrame) -> int:
    if table.conform(rows).equals(store.read(table, part)):
        return 0
    store.write(table, part, rows)
    return rows.height
