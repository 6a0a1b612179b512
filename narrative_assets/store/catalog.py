"""The DuckDB views over a store's Parquet files.

Our own queries define them in memory. narrative.duckdb holds the same views for other clients, and nothing of ours
ever opens it, so a client that has it open blocks no run.
"""

import glob
from collections.abc import Iterator
from pathlib import Path

import duckdb

from narrative_assets.store.files import replacing, write_bytes
from narrative_assets.store.queries import queries
from narrative_assets.store.schema import TABLES
from narrative_assets.storyworld.model import content_id

CATALOG = "narrative.duckdb"
# Each table's folder has this file, with its columns and no rows: a view fails on a pattern that matches nothing.
EMPTY_PART = "_schema"


def define_views(connection: duckdb.DuckDBPyConnection, root: Path, batch: str | None = None) -> None:
    """Define the views of the whole store, or of one batch, whose queries then open no other batch's files."""
    _define(connection, root)
    files = f"{_pattern(root)} || 'tables/' || name || '/*.parquet'"
    if batch is not None:
        present = [table.name for table in TABLES if (root / "tables" / table.name / f"{batch}.parquet").exists()]
        empty, own = (files.replace("/*.parquet", f"/{part}.parquet") for part in (EMPTY_PART, batch))
        files = f"CASE WHEN list_contains({present}::VARCHAR[], name) THEN [{empty}, {own}] ELSE [{empty}] END"
    connection.execute(f"CREATE OR REPLACE MACRO table_files(name) AS {files}")


def catalog_is_current(root: Path) -> bool:
    """Say whether the catalog's files exist and their stamp is up to date."""
    stamp = root / "state" / "catalog"
    files = [stamp, root / CATALOG, *(root / "tables" / table.name / f"{EMPTY_PART}.parquet" for table in TABLES)]
    return all(path.exists() for path in files) and stamp.read_text() == _stamp(root)


def damaged_catalog_files(root: Path) -> Iterator[Path]:
    """Yield the catalog's files that lack their format's signature. Once removed, they are made again on opening."""
    with (root / CATALOG).open("rb") as file:
        if file.read(12)[8:] != b"DUCK":
            yield root / CATALOG
    empties = (root / "tables" / table.name / f"{EMPTY_PART}.parquet" for table in TABLES)
    yield from (path for path in empties if not path.read_bytes().endswith(b"PAR1"))


def write_catalog(root: Path) -> None:
    """Write the DuckDB catalog, and an empty Parquet file for each table."""
    for table in TABLES:
        with replacing(root / "tables" / table.name / f"{EMPTY_PART}.parquet") as temporary:
            table.frame().write_parquet(temporary)
    # A view cannot ask where its database lies, but DuckDB puts its temp_directory beside it. That lets a store
    # be moved or copied. A client that attaches the file, or has its own temp_directory, gets the place it was made in.
    here = f"current_setting('temp_directory')[:-{len(CATALOG) + 5}]"
    folder = _folder_of_catalog(f"regexp_replace({here}, '([*?\\[])', '[\\1]', 'g')", _pattern(root))
    with replacing(root / CATALOG) as temporary:
        # The oldest storage version, so that older clients open it too.
        with duckdb.connect(temporary, config={"storage_compatibility_version": "v1.0.0"}) as connection:
            _define(connection, root)
            connection.execute(f"CREATE OR REPLACE MACRO store_folder() AS {_folder_of_catalog(here, _plain(root))}")
            connection.execute(
                f"CREATE OR REPLACE MACRO table_files(name) AS {folder} || 'tables/' || name || '/*.parquet'"
            )
        (root / f"{CATALOG}.wal").unlink(missing_ok=True)  # A log left by the old file would spoil the new one.
    write_bytes(root / "state" / "catalog", _stamp(root).encode())


def _define(connection: duckdb.DuckDBPyConnection, root: Path) -> None:
    """Create the catalog's views.

    Creating a view opens all its files, so the views are made while `table_files` names only the empty one.
    """
    connection.execute(
        f"CREATE OR REPLACE MACRO table_files(name) AS {_pattern(root)} || 'tables/' || name || '/{EMPTY_PART}.parquet'"
    )
    connection.execute(f"CREATE OR REPLACE MACRO store_folder() AS {_plain(root)}")
    for statement in _statements():
        connection.execute(statement)


def _statements() -> list[str]:
    tables = [
        f"CREATE OR REPLACE VIEW {table.name} AS SELECT {', '.join(column.selected for column in table.columns)}"
        f" FROM read_parquet(table_files('{table.name}'), union_by_name = true, hive_partitioning = false)"
        for table in TABLES
    ]
    return [*tables, *queries("views").values()]


def _stamp(root: Path) -> str:
    return content_id("\n".join([str(root), *_statements()]).encode())


def _folder_of_catalog(beside: str, made_in: str) -> str:
    return f"CASE WHEN ends_with(current_setting('temp_directory'), '{CATALOG}.tmp') THEN {beside} ELSE {made_in} END"


def _plain(root: Path) -> str:
    return _literal(root.as_posix() + "/")


def _pattern(root: Path) -> str:
    return _literal(glob.escape(root.as_posix()) + "/")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
