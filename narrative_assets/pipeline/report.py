"""The quality summary of the whole corpus."""

import re
from dataclasses import dataclass

import duckdb

from narrative_assets.store.files import write_bytes
from narrative_assets.store.home import Store
from narrative_assets.store.queries import queries, summary

REPORT_FILE = "report.md"


@dataclass(frozen=True)
class Section:
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


def summarize(connection: duckdb.DuckDBPyConnection) -> list[Section]:
    """A section for each query in sql/report that has rows."""
    sections = []
    for query in queries("report").values():
        rows = tuple(tuple(map(_shown, row)) for row in connection.execute(query).fetchall())
        if rows:
            sections.append(Section(summary(query), tuple(column[0] for column in connection.description), rows))
    return sections


def write_report(store: Store, connection: duckdb.DuckDBPyConnection) -> str:
    """Write the summary as Markdown into the store, and return it."""
    lines = ["# Corpus report"]
    for section in summarize(connection):
        lines += ["", f"## {section.title}", "", _line(section.columns), "|" + " --- |" * len(section.columns)]
        lines += map(_line, section.rows)
    text = "\n".join(lines) + "\n"
    write_bytes(store.root / REPORT_FILE, text.encode())
    return text


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def _line(cells: tuple[str, ...]) -> str:
    return "| " + " | ".join(re.sub(r"[\\`*\[\]<>|&!~]", r"\\\g<0>", " ".join(cell.split())) for cell in cells) + " |"
