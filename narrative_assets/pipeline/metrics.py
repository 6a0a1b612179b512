"""The quality figures of a batch."""

import duckdb

from narrative_assets.store.home import Store
from narrative_assets.store.queries import queries
from narrative_assets.store.schema.corpus import QUALITY_METRICS


def measure_batch(store: Store, batch: str, connection: duckdb.DuckDBPyConnection) -> int:
    """Run sql/metrics on a connection that sees only this batch. Gives the number of metrics, or 0 if none changed."""
    with store.lock(f"metrics-{batch}"):
        rows = [
            {"batch": batch, "metric": metric, "value": round(float(value), 9), "method": method}
            for query in queries("metrics").values()
            for metric, value, method in connection.execute(query).fetchall()
            if value is not None
        ]
        frame = QUALITY_METRICS.frame(rows)
        if frame.equals(store.read(QUALITY_METRICS, batch)):
            return 0
        store.write(QUALITY_METRICS, batch, frame)
    return len(rows)
