"""The DuckDB views over a store's Parquet files.

Our own queries define them in memory. narrative.duckdb holds the same views for other clients, and nothing of ours
ever opens it, so a client that has it open blocks no run.
"""

import glob
import io
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import duckdb

from narrative_assets.store.files import replacing, write_bytes
from narrative_assets.store.queries import queries
from narrative_assets.store.schema import HIDING_REMOVED, TABLES
from narrative_assets.store.schema.worlds import WORLDS
from narrative_assets.store.table import EMPTY_PART, PART_NAME, Table
from narrative_assets.storyworld.model import content_id

CATALOG = "narrative.duckdb"
_IS_REMOVED = "CREATE OR REPLACE MACRO is_removed(id) AS id IN (SELECT world_id FROM removals)"


def define_views(
    connection: duckdb.DuckDBPyConnection,
    root: Path,
    scratch: Path,
    files: Callable[[Table], list[Path]],
    any_removed: bool,
    for_sql: str | None = None,
) -> None:
    """Define the views in memory: all of them, or only those that the text `for_sql` needs, which is much quicker.

    `files` is called when a query uses a table, and `scratch` gets the empty parts.
    """
    statements = _statements() if for_sql is None else _needed(for_sql + " removals" * any_removed)
    tables = {table.name: table for table in TABLES if any(f"('{table.name}')" in each for each in statements)}
    for name, table in tables.items():
        (scratch / name).write_bytes(_empty(table))

    def patterns(name: str) -> list[str]:
        return [glob.escape(path.as_posix()) for path in (scratch / name, *files(tables[name]))]

    _define(connection, root, f"{_pattern(scratch)} || name", statements)
    connection.create_function("checked_files", patterns, ["VARCHAR"], "VARCHAR[]")
    connection.execute("CREATE OR REPLACE MACRO table_files(name) AS checked_files(name)")
    connection.execute(f"CREATE MACRO empty_parts() AS {_plain(scratch)}")
    if any_removed:
        connection.execute(_IS_REMOVED)


def catalog_is_current(root: Path) -> bool:
    """Say whether the catalog's files exist and their stamp is up to date."""
    stamp = root / "state" / "catalog"
    files = [stamp, root / CATALOG, *(table.path(root, EMPTY_PART) for table in TABLES)]
    return all(path.exists() for path in files) and stamp.read_bytes() == _stamp(root)


def damaged_catalog_files(root: Path) -> Iterator[Path]:
    """Yield the catalog's files that lack their format's signature. Once removed, they are made again on opening."""
    if (root / CATALOG).exists():
        with (root / CATALOG).open("rb") as file:
            if file.read(12)[8:] != b"DUCK":
                yield root / CATALOG
    empties = (table.path(root, EMPTY_PART) for table in TABLES)
    yield from (path for path in empties if path.exists() and not path.read_bytes().endswith(b"PAR1"))


def write_catalog(root: Path) -> None:
    """Write the DuckDB catalog, and an empty Parquet file for each table."""
    for table in TABLES:
        if not (path := table.path(root, EMPTY_PART)).exists() or path.read_bytes() != _empty(table):
            write_bytes(path, _empty(table))
    # A view cannot ask where its database lies, but DuckDB puts its temp_directory beside it. That lets a store
    # be moved or copied. A client that attaches the file, or has its own temp_directory, gets the place it was made in.
    here = f"current_setting('temp_directory')[:-{len(CATALOG) + 5}]"
    folder = _folder_of_catalog(f"regexp_replace({here}, '([*?\\[])', '[\\1]', 'g')", _pattern(root))
    folders = {table.name: table.folder for table in TABLES}
    inside = f"MAP {folders}[name]"
    with replacing(root / CATALOG) as temporary:
        # The oldest storage version, so that older clients open it too.
        with duckdb.connect(temporary, config={"storage_compatibility_version": "v1.0.0"}) as connection:
            _define(connection, root, f"{_pattern(root)} || {inside} || '/{EMPTY_PART}.parquet'", _statements(True))
            connection.execute(f"CREATE OR REPLACE MACRO store_folder() AS {_folder_of_catalog(here, _plain(root))}")
            connection.execute(f"CREATE OR REPLACE MACRO table_files(name) AS {folder} || {inside} || '/[!.]*.parquet'")
            connection.execute(_IS_REMOVED)
        (root / f"{CATALOG}.wal").unlink(missing_ok=True)  # A log left by the old file would spoil the new one.
    write_bytes(root / "state" / "catalog", _stamp(root))


@cache
def _empty(table: Table) -> bytes:
    table.frame().write_parquet(written := io.BytesIO())
    return written.getvalue()


def _define(connection: duckdb.DuckDBPyConnection, root: Path, empty_part: str, statements: list[str]) -> None:
    """Create the views. Creating one opens all its files, so `table_files` names only the empty part meanwhile."""
    connection.execute(
        f"CREATE MACRO table_files(name) AS {empty_part}; CREATE MACRO store_folder() AS {_plain(root)};"
        " CREATE MACRO is_removed(id) AS false"
    )
    for statement in statements:
        connection.execute(statement)


def _needed(sql: str) -> list[str]:
    """List the definitions that some SQL names, and those that they name. Each rests only on earlier ones."""
    words, needed = set(re.findall(r"\w+", sql.lower())), []
    for statement in reversed(_statements()):
        if words.intersection(re.findall(r"(?:VIEW|MACRO) (\w+)", statement)):
            needed.append(statement)
            # Of a table's view only the names of columns would be added, and some are those of tables too.
            words.update(() if "table_files" in statement else re.findall(r"\w+", statement))
    return needed[::-1]


@cache
def _statements(by_pattern: bool = False) -> list[str]:
    """List the views' definitions. Views that find their files `by_pattern` have to pass over stray ones."""
    is_part = f"regexp_matches(filename, '[/\\\\]({PART_NAME.pattern})[.]parquet$')" if by_pattern else "true"

    def view(name: str, table: Table, condition: str) -> str:
        return (
            f"CREATE VIEW {name} AS SELECT {', '.join(column.selected for column in table.columns)}"
            f" FROM read_parquet(table_files('{table.name}'), union_by_name = true, hive_partitioning = false)"
            f" WHERE {is_part} AND {condition}"
        )

    tables = [view(t.name, t, "NOT is_removed(world_id)" if t in HIDING_REMOVED else "true") for t in TABLES]
    return [*tables, view("all_worlds", WORLDS, "true"), *queries("views").values()]


def _stamp(root: Path) -> bytes:
    return content_id("\n".join([str(root), *_statements(True)]).encode()).encode()


def _folder_of_catalog(beside: str, made_in: str) -> str:
    return f"CASE WHEN ends_with(current_setting('temp_directory'), '{CATALOG}.tmp') THEN {beside} ELSE {made_in} END"


def _plain(root: Path) -> str:
    return _literal(root.as_posix() + "/")


def _pattern(root: Path) -> str:
    return _literal(glob.escape(root.as_posix()) + "/")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
