"""The checks on a batch. Each query in sql/checks/<stage> gives the rows that break its rule."""

from typing import Any, NamedTuple

from narrative_assets.store.queries import queries, summary
from narrative_assets.store.table_store import TableStore


class Check(NamedTuple):
    """A `blocking` check stops a batch that fails it. One in the stage's `warnings` folder does not."""

    name: str
    description: str
    query: str
    blocking: bool

    def broken_rows(self, store: TableStore, batch: str) -> list[tuple[Any, ...]]:
        """Run the check on one batch."""
        with store.connect(batch, for_sql=self.query) as connection:
            return connection.execute(self.query).fetchall()


def checks_of(stage: str) -> list[Check]:
    """List the checks that follow a stage."""
    return [
        Check(name, summary(query), query, blocking)
        for folder, blocking in ((stage, True), (f"{stage}/warnings", False))
        for name, query in queries(f"checks/{folder}").items()
    ]
