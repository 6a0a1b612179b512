"""The steps from each format of the store to the next. Opening a store takes those that it has not had."""

from collections.abc import Callable
from pathlib import Path

from narrative_assets.store import records
from narrative_assets.store.schema import TABLES
from narrative_assets.store.schema.phase import TEXT_VECTORS


def _record_files(root: Path) -> None:
    """Format 2 has a record of each table's file, and keeps the search's cache of embeddings beside the index."""
    for path in (root / "tables" / TEXT_VECTORS.name).glob("*.parquet"):
        (root / TEXT_VECTORS.folder).mkdir(parents=True, exist_ok=True)
        path.replace(root / TEXT_VECTORS.folder / path.name)
    for name, parts in records.inferred(root).items():
        for part, record in parts.items():
            records.write(root, name, part, record)
    (root / records.FOLDER).mkdir(parents=True, exist_ok=True)
    for table in TABLES:
        for part in records.parts(root, table):
            records.renew(root, table, part)


# The first leads from format 1 to format 2. A step is given the store's folder, and the new format is recorded only
# when it returns, so it must replace files whole and be safe to run again. A new column or table needs no step.
STEPS: list[Callable[[Path], None]] = [_record_files]


def format_version() -> int:
    """Return the version of the store format that this release writes."""
    return len(STEPS) + 1
