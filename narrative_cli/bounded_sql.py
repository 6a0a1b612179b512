"""SQL for a client that is not trusted with the machine: one SELECT on the store's tables, within limits.

The query runs in a process of its own, because DuckDB cannot be interrupted inside a long call of one function.
"""

import glob
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.store.queries import sql_error
from narrative_assets.store.schema.phase import TEXT_VECTORS
from narrative_assets.store.table_store import TableStore

MOST_ROWS = 1000
MOST_BYTES = 200_000
SECONDS = 20.0

# Others read files or settings, and some write logs and profiles although they stand in a SELECT.
_TABLE_FUNCTIONS = frozenset(
    {"range", "generate_series", "unnest", "json_each", "worlds_like", "worlds_about", "arcs_like", "transitions_like"}
)


def bounded_query(root: Path, query: str, rows: int, seconds: float = SECONDS) -> dict[str, Any]:
    """Run a read-only query within limits of rows and time, and return `columns`, `rows` and `truncated`."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.dumps([str(root), query, min(rows, MOST_ROWS)]).encode(),
            capture_output=True,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise NarrativeError(f"The query was stopped after {seconds:g} seconds. Narrow it, as to one batch.") from None
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {child.returncode}"
        raise NarrativeError(f"The query failed: {cause}")
    answer: dict[str, Any] = json.loads(child.stdout)
    return answer


def confined_query(root: Path, query: str, rows: int) -> bytes:
    """Run a query with every limit but that of time, and return the answer as JSON."""
    store = TableStore.open(root)
    with store.connect() as connection:
        # DuckDB checks a view's pattern as well as the files that it matches.
        empty_parts = Path(connection.execute("SELECT empty_parts()").fetchall()[0][0])
        folders = [
            f"{each.as_posix()}/" for each in (store.root / "tables", store.root / TEXT_VECTORS.folder, empty_parts)
        ]
        connection.execute("SET allowed_directories = ?", [[*folders, *map(glob.escape, folders)]])
        connection.execute(
            "SET temp_directory = ''; SET memory_limit = '1GB'; SET enable_progress_bar = false;"
            " SET python_enable_replacements = false; SET autoload_known_extensions = false;"
            " SET enable_external_access = false; SET lock_configuration = true"
        )
        try:
            _require_plain_select(connection, query)
            result = connection.execute(query)
            columns = [column[0] for column in result.description]
            kept: list[msgspec.Raw] = []
            room = MOST_BYTES - len(msgspec.json.encode(columns))
            while (row := result.fetchone()) is not None and len(kept) < rows:
                encoded = msgspec.json.encode(row, enc_hook=str)
                room -= len(encoded)
                if room < 0:
                    break
                kept.append(msgspec.Raw(encoded))
        except duckdb.Error as error:
            raise NarrativeError(sql_error(error)[:1000]) from error
    return msgspec.json.encode({"columns": columns, "rows": kept, "truncated": row is not None})


def _require_plain_select(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    """Refuse any query but a plain SELECT.

    DuckDB's own parser decides, and it serializes no statement but SELECT.
    """
    parsed = json.loads(connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()[0][0])
    if parsed["error"] and parsed["error_type"] == "parser":
        raise NarrativeError(parsed["error_message"])
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise NarrativeError("Only one SELECT is allowed. SHOW TABLES, DESCRIBE and SUMMARIZE count as that.")
    for node in _nodes(parsed):
        kind = node.get("type")
        if kind == "TABLE_FUNCTION" and str(node["function"].get("function_name")).lower() not in _TABLE_FUNCTIONS:
            raise NarrativeError(f"The only table functions allowed are {', '.join(sorted(_TABLE_FUNCTIONS))}.")
        # A statement that writes can also stand in a WITH clause.
        if isinstance(kind, str) and kind.endswith("_QUERY_NODE"):
            raise NarrativeError("Only one SELECT is allowed, with no other statement inside it.")


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)


if __name__ == "__main__":
    home, text, limit = json.load(sys.stdin)
    try:
        sys.stdout.buffer.write(confined_query(Path(home), text, limit))
    except NarrativeError as refusal:
        sys.exit(" ".join(str(refusal).split()))
