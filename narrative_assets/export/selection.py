"""Which worlds an export holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, TypeAlias

import duckdb
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.parallel import Progress
from narrative_assets.store.queries import CANDIDATES, sql_error
from narrative_assets.store.table_store import TableStore

Duplicates: TypeAlias = Literal["text", "structure"]

# Who made a world. Every export that holds text has these on each row.
AUTHOR = ("writer", "model", "mode")
# An export holds this many worlds in memory, whatever the size of a batch.
_WORLDS_AT_ONCE = 200
_SCHEMA = pl.Schema(
    {"batch": pl.String, "generation_id": pl.String, "world_id": pl.String, "config_id": pl.Int64, "split": pl.String}
    | dict.fromkeys(("title", *AUTHOR), pl.String)
    | {"reward": pl.Float64}
)


@dataclass(frozen=True)
class Selection:
    """The filters that choose which worlds are exported.

    `where` is a condition in SQL. `distinct` keeps the best world of each group of the kinds that it names.
    """

    split: str | None = None
    where: str | None = None
    distinct: tuple[Duplicates, ...] = ()


def selected_worlds(
    store: TableStore, selection: Selection, progress: Progress, *, rejected_too: bool = False
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield the selected worlds a few at a time, with their batch's name. A world in two batches comes once."""
    query = _query(selection, rejected_too)
    with store.connect(for_sql=query) as connection:
        try:
            connection.execute(f"CREATE TEMP TABLE chosen AS {query}", [selection.split])
        except duckdb.Error as error:
            raise NarrativeError(f"Cannot select the worlds: {sql_error(error)}") from error
        done, total = 0, connection.execute("SELECT count(*) FROM chosen").fetchall()[0][0]
        connection.execute("FROM chosen ORDER BY batch, config_id, world_id")
        while rows := connection.fetchmany(_WORLDS_AT_ONCE):
            for batch, worlds in groupby(rows, key=lambda row: row[0]):
                yield batch, pl.DataFrame(list(worlds), _SCHEMA, orient="row")
            done += len(rows)
            progress(done, total)


def of_worlds(worlds: pl.DataFrame, column: str = "world_id") -> pl.Expr:
    """Build the condition that picks these worlds' rows from another table of their batch."""
    return pl.col(column).is_in(worlds[column].to_list())


def _query(selection: Selection, rejected_too: bool) -> str:
    conditions = ["split = coalesce($1, split)", "true" if rejected_too else "accepted"]
    if selection.where is not None:
        conditions.append(f"({selection.where}\n)")
    query = f"FROM ({CANDIDATES}) WHERE {' AND '.join(conditions)}"
    query += " QUALIFY row_number() OVER (PARTITION BY world_id ORDER BY accepted DESC, batch) = 1"
    for kind in sorted(set(selection.distinct), reverse=True):
        group = f"coalesce({kind}_group, world_id)"
        query = f"FROM ({query}) QUALIFY row_number() OVER (PARTITION BY {group} ORDER BY reward DESC, world_id) = 1"
    return f"SELECT {', '.join(_SCHEMA)} FROM ({query})"
