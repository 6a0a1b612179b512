"""A store: one folder, NARRATIVE_HOME, that holds everything."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import duckdb
import msgspec
import polars as pl
import tomlkit
from filelock import FileLock

from narrative_assets.errors import NarrativeError
from narrative_assets.settings import Settings, parse_settings, read_settings, toml_text
from narrative_assets.store import catalog, migrations
from narrative_assets.store.checksums import fails_checksum
from narrative_assets.store.files import checksum, replacing_all, write_bytes
from narrative_assets.store.table import Table

SETTINGS_FILE = "narrative.toml"
_RECORD_FILE = "store.json"


class _StoreInfo(msgspec.Struct):
    """The contents of store.json.

    `fixed` has the settings that number the configs, from the moment the first one is made.
    """

    format_version: Annotated[int, msgspec.Meta(ge=1)]
    fixed: dict[str, Any] = {}


def default_home() -> Path:
    """Return the folder that NARRATIVE_HOME names, or else ./data, as an absolute path."""
    return Path(os.environ.get("NARRATIVE_HOME") or "data").expanduser().resolve()


def default_settings() -> Settings:
    """Read the settings of NARRATIVE_HOME, whether or not it has a store yet."""
    return read_settings(default_home() / SETTINGS_FILE)


@dataclass(frozen=True)
class TableStore:
    """A store's tables and settings.

    A table is a folder of Parquet files, one for each part. A part is a batch, unless the table says otherwise.
    """

    root: Path
    settings: Settings

    @classmethod
    def open(cls, root: Path | None = None) -> "TableStore":
        """Open an existing store, migrating it and rebuilding its catalog if they are out of date."""
        root = (root or default_home()).resolve()
        if not (root / _RECORD_FILE).is_file():
            raise NarrativeError(f"There is no store in {root}. Make one with `narrative run`, or set NARRATIVE_HOME.")
        _migrate(root)
        store = cls(root, read_settings(root / SETTINGS_FILE))
        if not catalog.catalog_is_current(root):
            with store.lock("catalog"):
                catalog.write_catalog(root)
        return store

    @classmethod
    def create(
        cls, root: Path | None = None, *, seed: int | None = None, batch_size: int | None = None
    ) -> "TableStore":
        """Open the store, making it if there is none. Raises if it is fixed to another seed or batch size."""
        root = (root or default_home()).resolve()
        with _lock(root, "store"):
            record = _read_record(root) if (root / _RECORD_FILE).exists() else None
            settings = read_settings(root / SETTINGS_FILE)
            asked = {key: value for key, value in {"seed": seed, "batch_size": batch_size}.items() if value is not None}
            _refuse_changes(root, record.fixed if record else {}, asked)
            if not (root / SETTINGS_FILE).exists() or any(getattr(settings, key) != asked[key] for key in asked):
                write_settings(root / SETTINGS_FILE, asked)
            if record is None:
                write_bytes(root / _RECORD_FILE, msgspec.json.encode(_StoreInfo(migrations.format_version())))
        return cls.open(root)

    @classmethod
    def preview(cls, root: Path, **changes: int | None) -> "TableStore":
        """Give the store as a run with this seed or batch size would find it, without making or changing it."""
        given = {key: value for key, value in changes.items() if value is not None}
        try:
            return cls(
                root, msgspec.convert(msgspec.to_builtins(read_settings(root / SETTINGS_FILE)) | given, Settings)
            )
        except msgspec.ValidationError as error:
            raise NarrativeError(f"Bad option: {str(error).replace('`$.', '`')}.") from None

    def fix_numbering(self, now: dict[str, Any]) -> None:
        """Record the settings that decide what config n is, or raise if they are not the recorded ones."""
        with self.lock("store"):
            record = _read_record(self.root)
            _refuse_changes(self.root, record.fixed, now)
            if not record.fixed:
                write_bytes(self.root / _RECORD_FILE, msgspec.json.encode(_StoreInfo(record.format_version, now)))

    def path(self, table: Table, part: str) -> Path:
        """Return the path of the Parquet file that holds one part of a table."""
        return self.root / "tables" / table.name / f"{part}.parquet"

    def parts(self, table: Table) -> list[str]:
        """List the parts of a table that have been written, in order."""
        files = (self.root / "tables" / table.name).glob("*.parquet")
        return sorted(path.stem for path in files if path.stem != catalog.EMPTY_PART)

    def checksum(self, table: Table, part: str) -> str | None:
        """Return the checksum of a part's file, or None if it has not been written."""
        return checksum(self.path(table, part))

    def read(self, table: Table, part: str, *columns: str, where: pl.Expr | None = None) -> pl.DataFrame:
        """Read one part of a table, with all columns unless some are named. An unwritten part has no rows."""
        path = self.path(table, part)
        if not path.exists():
            return table.frame().select(columns or pl.all())
        try:
            # From one open file, so that a part which is replaced meanwhile is still read whole.
            with path.open("rb") as file:
                rows = pl.scan_parquet(file, schema=table.schema, missing_columns="insert", extra_columns="ignore")
                return (rows if where is None else rows.filter(where)).select(columns or pl.all()).collect()
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).splitlines()[0]
            raise NarrativeError(f"Cannot read {path} ({cause}). Restore it, or remove it and run again.") from error

    def damaged(self, part: str, *tables: Table, owed: bool = False) -> list[Path]:
        """List the files that cannot be read or fail their checksum, and the missing ones if they are `owed`."""
        return [self.path(table, part) for table in tables if self._is_damaged(table, part, owed)]

    def _is_damaged(self, table: Table, part: str, owed: bool) -> bool:
        if not self.path(table, part).exists():
            return owed
        try:
            self.read(table, part)
        except NarrativeError:
            return True
        return fails_checksum(self.path(table, part))

    def write(self, table: Table, part: str, frame: pl.DataFrame) -> None:
        """Replace one part of a table atomically."""
        self.write_together(part, {table: frame})

    def write_together(self, part: str, frames: Mapping[Table, pl.DataFrame]) -> None:
        """Replace one part of several tables.

        The first table is replaced last, so that whoever sees one of its new rows sees all that belongs to it.
        """
        tables = list(frames)[::-1]
        with replacing_all([self.path(table, part) for table in tables]) as temporaries:
            for table, temporary in zip(tables, temporaries, strict=True):
                table.write(frames[table], temporary)

    def lock(self, name: str) -> FileLock:
        """Return a named file lock, which waits for its holder and is released if that process dies."""
        return _lock(self.root, name)

    @contextmanager
    def connect(self, batch: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
        """Open an in-memory DuckDB with the store's views, of one batch if it is named."""
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            catalog.define_views(connection, self.root, batch)
            yield connection


def _lock(root: Path, name: str) -> FileLock:
    try:
        (root / "locks").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NarrativeError(f"Cannot keep a store in {root}: {error.strerror}. Set NARRATIVE_HOME.") from error
    return FileLock(root / "locks" / f"{name}.lock")


def _read_record(root: Path) -> _StoreInfo:
    try:
        record = msgspec.json.decode((root / _RECORD_FILE).read_bytes(), type=_StoreInfo)
    except msgspec.MsgspecError as error:
        raise NarrativeError(f"{root / _RECORD_FILE} is damaged ({error}). Restore it from a copy.") from None
    if (version := record.format_version) > migrations.format_version():
        raise NarrativeError(f"The store in {root} has format {version}, which is newer than this release. Upgrade.")
    return record


def _migrate(root: Path) -> None:
    if _read_record(root).format_version == migrations.format_version():
        return
    with _lock(root, "store"):
        while (record := _read_record(root)).format_version < migrations.format_version():
            migrations.STEPS[record.format_version - 1](root)
            write_bytes(root / _RECORD_FILE, msgspec.json.encode(_StoreInfo(record.format_version + 1, record.fixed)))


def _refuse_changes(root: Path, fixed: dict[str, Any], asked: dict[str, Any]) -> None:
    for key, value in asked.items():
        if fixed.get(key, value) != value:
            raise NarrativeError(
                f"The store in {root} was built with {key} {fixed[key]}, not {value}. "
                "Keep that, or set NARRATIVE_HOME to another folder."
            )


def write_settings(path: Path, changes: Mapping[str, Any]) -> None:
    """Set top-level keys, keeping the file's comments. A new file spells out every default."""
    document = tomlkit.parse(
        toml_text(path) if path.exists() else tomlkit.dumps(_present(msgspec.to_builtins(Settings())))
    )
    document.update(changes)
    parse_settings(document.as_string(), path)
    write_bytes(path, document.as_string().encode())


def _present(table: dict[str, Any]) -> dict[str, Any]:
    """Leave out what TOML cannot say, and empty lists, to which a later `[[table]]` could not add."""
    given = {key: value for key, value in table.items() if value not in (None, ())}
    return {key: _present(value) if isinstance(value, dict) else value for key, value in given.items()}
