"""Rows going into a file, or into several, for each split."""

import shutil
from collections import Counter, defaultdict
from pathlib import Path
from typing import Literal, TypeAlias

import polars as pl

from narrative_assets.duplicates.splits import SPLITS

Format: TypeAlias = Literal["jsonl", "parquet"]

_SHARD_BYTES = 64 * 2**20  # In memory, before compression.


class Shards:
    """A writer of rows to the files of each split.

    JSON Lines are appended to one file for each split. Parquet cannot be, so it is cut into numbered files.
    """

    def __init__(self, folder: Path, file_format: Format, prefix: str = "") -> None:
        self.counts: Counter[str] = Counter()
        self.schema = pl.Schema()
        self._folder, self._format, self._prefix = folder, file_format, prefix
        self._names: dict[str, list[str]] = defaultdict(list)
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
        (folder / prefix).mkdir(exist_ok=True)

    def add(self, rows: pl.DataFrame) -> None:
        """Add rows, each to the split that its `split` column names."""
        for (key,), part in rows.group_by("split", maintain_order=True):
            split, self.schema = str(key), part.schema
            self.counts[split] += part.height
            if self._format == "jsonl":
                self._names[split] = [f"{self._prefix}{split}.jsonl"]
                with (self._folder / self._names[split][0]).open("ab") as file:
                    part.write_ndjson(file)
            else:
                self._waiting[split].append(part)
                if sum(frame.estimated_size() for frame in self._waiting[split]) >= _SHARD_BYTES:
                    self._flush(split)

    def finish(self) -> dict[str, list[str]]:
        """Write the buffered rows, and return the names of the files for each split that has rows."""
        for split in list(self._waiting):
            self._flush(split)
        return {split: self._names[split] for split in SPLITS if self.counts[split]}

    def concatenate(self, name: str) -> None:
        """Put the JSON Lines of all the splits in one more file."""
        with (self._folder / name).open("wb") as whole:
            for (part,) in self.finish().values():
                with (self._folder / part).open("rb") as file:
                    shutil.copyfileobj(file, whole)

    def _flush(self, split: str) -> None:
        name = f"{self._prefix}{split}-{len(self._names[split]):05}.parquet"
        pl.concat(self._waiting.pop(split)).write_parquet(self._folder / name, compression="zstd")
        self._names[split].append(name)
