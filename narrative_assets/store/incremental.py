"""What makes a derived stage safe to run again: a record of what its files hold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import msgspec
import polars as pl

from narrative_assets.store.files import write_bytes
from narrative_assets.store.table import Table
from narrative_assets.store.table_store import TableStore

Frames: TypeAlias = Mapping[Table, pl.DataFrame]


class _Manifest(msgspec.Struct):
    """The recipe, keys and checksums of a batch's files.

    It is written after them. If a run dies in between, the checksums disagree and the stage starts afresh.
    """

    recipe: str
    keys: list[str]
    checksums: dict[str, str | None]


@dataclass(frozen=True)
class IncrementalTables:
    """Tables whose rows are a function of a recipe (versions and settings) and of keyed inputs."""

    name: str
    tables: tuple[Table, ...]

    def update(
        self,
        store: TableStore,
        batch: str,
        recipe: str,
        keys: Callable[[], Sequence[str]],
        compute: Callable[[list[str], Frames], Iterable[Frames]],
    ) -> int:
        """Bring the batch's tables up to date, and give the number of keys that needed work.

        `compute` gets the keys that are missing and the rows that are kept, and yields the rows to add.
        """
        with store.lock(f"{self.name}-{batch}"):
            wanted, done = keys(), self._done(store, batch, recipe)
            if done is not None and done == set(wanted):
                return 0
            done = done if done is not None and done < set(wanted) else set()
            missing = [key for key in wanted if key not in done]
            kept = {table: store.read(table, batch) if done else table.frame() for table in self.tables}
            added = list(compute(missing, kept))
            whole = {table: pl.concat([kept[table], *(table.conform(each[table]) for each in added)]) for table in kept}
            with store.lock(f"{self.name}-{batch}-files"):
                store.write_together(
                    batch, {table: rows.with_columns(batch=pl.lit(batch)) for table, rows in whole.items()}
                )
                record = _Manifest(recipe, list(wanted), self._checksums(store, batch))
                write_bytes(self._record_path(store, batch), msgspec.json.encode(record))
            return len(missing)

    def damaged(self, store: TableStore, batch: str) -> list[Path]:
        """List the files that are gone, or are not as the stage last left them."""
        # A run that is replacing them has not yet written their record.
        with store.lock(f"{self.name}-{batch}-files"):
            record, now = self._record(store, batch), self._checksums(store, batch)
        return [
            store.path(each, batch)
            for each in self.tables
            if record and record.checksums.get(each.name) != now[each.name]
        ]

    def recipe(self, store: TableStore, batch: str) -> str | None:
        """Give the recipe that the batch's rows were made with, if it has any."""
        return record.recipe if (record := self._record(store, batch)) else None

    def has_rows(self, store: TableStore, batch: str) -> bool:
        """Say whether the batch's manifest lists any key."""
        return (record := self._record(store, batch)) is not None and bool(record.keys)

    def is_current(self, store: TableStore, batch: str, recipe: str, keys: Sequence[str]) -> bool:
        """Say whether the batch's manifest has this recipe and these keys. Only `damaged` looks at the files."""
        record = self._record(store, batch)
        return record is not None and record.recipe == recipe and set(record.keys) == set(keys)

    def _record_path(self, store: TableStore, batch: str) -> Path:
        return store.root / "state" / self.name / f"{batch}.json"

    def _checksums(self, store: TableStore, batch: str) -> dict[str, str | None]:
        return {table.name: store.checksum(table, batch) for table in self.tables}

    def _record(self, store: TableStore, batch: str) -> _Manifest | None:
        try:
            return msgspec.json.decode(self._record_path(store, batch).read_bytes(), type=_Manifest)
        except (FileNotFoundError, msgspec.MsgspecError):
            return None

    def _done(self, store: TableStore, batch: str, recipe: str) -> set[str] | None:
        """Return the keys whose rows can be trusted, or None if the files must be made afresh."""
        record = self._record(store, batch)
        # A table that a later release added has neither a file nor a checksum on record, and so agrees.
        now = self._checksums(store, batch).items()
        trusted = record and record.recipe == recipe and all(record.checksums.get(name) == sum_ for name, sum_ in now)
        return set(record.keys) if record and trusted else None
