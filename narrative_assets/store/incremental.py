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
    source: str | None = None


@dataclass(frozen=True)
class IncrementalTables:
    """Tables whose rows are a function of a recipe (versions and settings) and of keyed inputs."""

    name: str
    tables: tuple[Table, ...]
    # Gives the world of each key, from the rows. Without it, a key starts with its world's id.
    worlds_of: Callable[[Frames], Mapping[str, str]] | None = None
    # The table that the keys are read from, if that is slow. Its checksum is recorded with them.
    source: Table | None = None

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
            source = self._source_checksum(store, batch)
            wanted, done = keys(), self._done(store, batch, recipe)
            if done is not None and done == set(wanted):
                if source and self._unchanged_keys(store, batch) is None:
                    self._write_record(store, batch, recipe, wanted, source)
                return 0
            kept = {table: store.read(table, batch) if done else table.frame() for table in self.tables}
            kept, done = self._without(kept, done or set(), set(wanted))
            missing = [key for key in wanted if key not in done]
            added = list(compute(missing, kept))
            whole = {table: pl.concat([kept[table], *(table.conform(each[table]) for each in added)]) for table in kept}
            store.write_together(batch, {each: rows.with_columns(batch=pl.lit(batch)) for each, rows in whole.items()})
            self._write_record(store, batch, recipe, wanted, source)
            return len(missing)

    def wanted_keys(self, store: TableStore, batch: str, read: Callable[[TableStore, str], list[str]]) -> list[str]:
        """Give what `read` would, but from the record while the file of `source` is the one that it was made from."""
        return self._unchanged_keys(store, batch) or read(store, batch)

    def recipe(self, store: TableStore, batch: str) -> str | None:
        """Give the recipe that the batch's rows were made with, if it has any."""
        return record.recipe if (record := self._record(store, batch)) else None

    def covers(self, store: TableStore, batch: str, keys: Sequence[str]) -> bool:
        """Say whether the batch has the rows of just these keys, by whatever recipe."""
        record = self._record(store, batch)
        return record is not None and set(record.keys) == set(keys)

    def is_current(self, store: TableStore, batch: str, recipe: str, keys: Sequence[str]) -> bool:
        """Say whether the batch's files were made with this recipe, for these keys."""
        return self._done(store, batch, recipe) == set(keys)

    def _without(self, rows: Frames, done: set[str], wanted: set[str]) -> tuple[dict[Table, pl.DataFrame], set[str]]:
        """Drop the worlds of the keys that are no longer wanted, and give the rows and the keys that are left."""
        worlds = self.worlds_of(rows) if self.worlds_of else {key: key.partition(":")[0] for key in done}
        stale = {worlds[key] for key in done - wanted}
        left = {table: frame.filter(~pl.col("world_id").is_in(stale)) for table, frame in rows.items()}
        return left, {key for key in done if worlds[key] not in stale}

    def _unchanged_keys(self, store: TableStore, batch: str) -> list[str] | None:
        record = self._record(store, batch)
        is_unchanged = record and record.source and record.source == self._source_checksum(store, batch)
        return record.keys if record and is_unchanged else None

    def _record_path(self, store: TableStore, batch: str) -> Path:
        return store.root / "state" / self.name / f"{batch}.json"

    def _checksums(self, store: TableStore, batch: str) -> dict[str, str | None]:
        return {table.name: store.checksum(table, batch) for table in self.tables}

    def _source_checksum(self, store: TableStore, batch: str) -> str | None:
        return store.checksum(self.source, batch) if self.source else None

    def _write_record(
        self, store: TableStore, batch: str, recipe: str, keys: Sequence[str], source: str | None
    ) -> None:
        record = _Manifest(recipe, list(keys), self._checksums(store, batch), source)
        write_bytes(self._record_path(store, batch), msgspec.json.encode(record))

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
