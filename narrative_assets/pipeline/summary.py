"""The figures of the whole corpus, as tables: one for each query in sql/report."""

from dataclasses import dataclass
from typing import Any

import duckdb

from narrative_assets.pipeline.scoreboard import TARGETS
from narrative_assets.store.queries import queries, summary


@dataclass(frozen=True)
class Section:
    """`name` is that of its query's file, without the number."""

    name: str
    title: str
    columns: tuple[str, ...]
    values: list[tuple[Any, ...]]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return [tuple(map(_shown, row)) for row in self.values]

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(value, str) for value in column) for column in zip(*self.values, strict=True)]


def summarize(connection: duckdb.DuckDBPyConnection) -> list[Section]:
    """Those that have rows."""
    connection.execute("SET VARIABLE targets = map(?, ?)", [list(TARGETS), list(TARGETS.values())])
    return [
        Section(name.partition("_")[2], summary(query), tuple(column[0] for column in connection.description), values)
        for name, query in queries("report").items()
        if (values := connection.execute(query).fetchall())
    ]


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)
