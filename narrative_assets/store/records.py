"""What each file of a table should be, so that a reader notices one that is gone, cut short or replaced.

A record lies in state/files/<table>/<part>. A file without one, as in a store that was restored without `state`, is
trusted as far as its own checksum, columns and batch go.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
import polars as pl

from narrative_assets.store.checksums import fails_checksum, has_checksum
from narrative_assets.store.files import checksum, write_bytes
from narrative_assets.store.schema.corpus import SPLITS, WHOLE
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS
from narrative_assets.store.schema.phase import TEXT_VECTORS
from narrative_assets.store.table import EMPTY_PART, PART_NAME, Table

Fault: TypeAlias = Literal["missing", "damaged"]

FOLDER = "state/files"
_BATCH_NAME = re.compile(r"\d{4}|(imported|merged).*")


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file's checksum, or "" if only its existence is known. A file of this `size` and `mtime` is not hashed again.

    While the file is being replaced, `before` has the checksums that it may still have, with None for no file.
    """

    checksum: str
    size: int = -1
    mtime: int = -1
    before: tuple[str | None, ...] = ()

    @classmethod
    def of(cls, path: Path) -> "Record":
        """Describe a file as it is."""
        status = path.stat()
        return cls(checksum(path) or "", status.st_size, status.st_mtime_ns)


def parts(root: Path, table: Table) -> list[str]:
    """List the parts that a table has or should have. A stray file, such as `0000 (copy).parquet`, is none."""
    files = {name.removesuffix(".parquet") for name in _names(root / table.folder) if name.endswith(".parquet")}
    recorded = _names(root / FOLDER / table.name) if (root / FOLDER).is_dir() else inferred(root).get(table.name, {})
    owed = {part for part in {*recorded} - files if (record := _read(root, table, part)) and None not in record.before}
    return sorted(filter(PART_NAME.fullmatch, files | owed))


def fault(root: Path, table: Table, part: str, *, thorough: bool = False) -> Fault | None:
    """Say what is wrong with a part's file. Unless it is `thorough`, an unchanged size and time are believed."""
    path, record = table.path(root, part), _read(root, table, part)
    while True:
        if record is None or not record.checksum:
            found = _unrecorded_fault(path, table, part, owed=record is not None)
        else:
            now = checksum(path) if thorough else _checksum(path, record)
            found = None if now in (record.checksum, *record.before) else "missing" if now is None else "damaged"
        # A writer may have replaced both since the record was read.
        if found is None or record == (record := _read(root, table, part)):
            return found


def is_ours(root: Path, table: Table, part: str) -> bool:
    """Say whether a file is a whole version of its part, as an older copy is, whatever its record says."""
    return not _unrecorded_fault(path := table.path(root, part), table, part, owed=True) and has_checksum(path)


def strays(root: Path, table: Table) -> list[Path]:
    """List the Parquet files in a table's folder that are no part of it."""
    files = (root / table.folder).glob("*.parquet")
    return sorted(path for path in files if path.stem != EMPTY_PART and not PART_NAME.fullmatch(path.stem))


def current_checksum(root: Path, table: Table, part: str) -> str | None:
    """Return the checksum of a part's file, or None if there is no file."""
    return _checksum(table.path(root, part), _read(root, table, part, infer=False))


@contextmanager
def replacing(root: Path, part: str, written: Mapping[Table, Path]) -> Iterator[None]:
    """Let readers accept the old files and these new ones while the block swaps them, and then only the new."""
    records = {table: Record.of(path) for table, path in written.items()}
    for table, record in records.items():
        old = _read(root, table, part)
        before = (old.checksum, *old.before) if old and old.checksum else (checksum(table.path(root, part)),)
        write(root, table.name, part, msgspec.structs.replace(record, before=before))
    yield
    for table, record in records.items():
        write(root, table.name, part, record)


def write(root: Path, table_name: str, part: str, record: Record) -> None:
    """Store a record."""
    write_bytes(root / FOLDER / table_name / part, msgspec.json.encode(record))


def forget(root: Path, table: Table, part: str) -> None:
    """Drop a part's record, so that its file is no longer owed."""
    (root / FOLDER / table.name / part).unlink(missing_ok=True)


def renew(root: Path, table: Table, part: str) -> None:
    """Record a sound file's size and time again if a copy has changed them, so that readers need not hash it."""
    record, path = _read(root, table, part), table.path(root, part)
    if path.exists() and not (record and _is_unchanged(path, record)):
        found = Record.of(path)
        # Only if no writer has come in between.
        if not fault(root, table, part) and record == _read(root, table, part) and not (record and record.before):
            write(root, table.name, part, found)


def inferred(root: Path) -> dict[str, dict[str, Record]]:
    """Work out the records of a store of format 1, by table and part, from what its stages noted."""
    return _inferred(root, tuple(path.stat().st_mtime_ns for path in (root / "state").glob("*")))


@lru_cache(maxsize=2)
def _inferred(root: Path, changed: tuple[int, ...]) -> dict[str, dict[str, Record]]:
    records: dict[str, dict[str, Record]] = {}
    for path in (root / "state").glob("*/*.json"):
        with suppress(msgspec.MsgspecError):  # A stage with a damaged note starts afresh, and owes nothing.
            note = msgspec.json.decode(path.read_bytes(), type=_StageNote)
            owed = {name: found for name, found in note.checksums.items() if found and name != TEXT_VECTORS.name}
            if "worlds" in owed and note.keys != msgspec.Raw(b"[]"):
                owed |= {GENERATIONS.name: ""} | ({CONFIGS.name: ""} if path.stem.isdigit() else {})
            for name, found in owed.items():
                records.setdefault(name, {})[path.stem] = Record(found)
    if (root / "state" / "splits").exists():
        records[SPLITS.name] = {WHOLE: Record("")}
    return records


class _StageNote(msgspec.Struct):
    keys: msgspec.Raw
    checksums: dict[str, str | None]


def _read(root: Path, table: Table, part: str, infer: bool = True) -> Record | None:
    try:
        return msgspec.json.decode((root / FOLDER / table.name / part).read_bytes(), type=Record)
    except FileNotFoundError:
        return inferred(root).get(table.name, {}).get(part) if infer and not (root / FOLDER).is_dir() else None
    except msgspec.MsgspecError:
        return Record("")


def _names(folder: Path) -> list[str]:
    return [entry.name for entry in os.scandir(folder)] if folder.is_dir() else []


def _is_unchanged(path: Path, record: Record) -> bool:
    try:
        status = path.stat()
    except FileNotFoundError:
        return False
    return (status.st_size, status.st_mtime_ns) == (record.size, record.mtime)


def _checksum(path: Path, record: Record | None) -> str | None:
    return record.checksum if record and _is_unchanged(path, record) else checksum(path)


def _unrecorded_fault(path: Path, table: Table, part: str, owed: bool) -> Fault | None:
    if not path.exists():
        return "missing" if owed else None
    try:
        with path.open("rb") as file:
            rows = pl.scan_parquet(file)
            # Later releases add columns, but never before the first two.
            fits = rows.collect_schema().names()[:2] == list(table.schema)[:2]
            if fits and "batch" in table.schema and _BATCH_NAME.fullmatch(part):
                fits = rows.select(pl.col("batch").eq(part).all()).collect().item()
    except (pl.exceptions.PolarsError, OSError):
        return "damaged"
    return None if fits and not fails_checksum(path) else "damaged"
