"""Reading an export of `worlds` or of `sft` back as attempts with their configs."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import msgspec
import polars as pl

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config, config_row
from narrative_assets.pipeline.merging import Incoming, Intake, take_in
from narrative_assets.reading import read
from narrative_assets.sources import export_files, exported_rows, named_as_exported, read_sources
from narrative_assets.store.assigned_splits import assign
from narrative_assets.store.batches import most_worlds
from narrative_assets.store.lookup import judged_ids
from narrative_assets.store.schema.corpus import ASSIGNED_SPLITS
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS, REQUESTS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id


class _Row(msgspec.Struct):
    """A row of an export. One of release 0.1 has no `config`, `draft` or `checksum`."""

    world_id: str
    split: Literal["train", "validation", "test"]
    writer: str
    model: str | None = None
    mode: str | None = None
    config: str | None = None
    messages: list[dict[str, str]] = []
    file: str | None = None
    checksum: str | None = None
    draft: str | None = None


class ExportIndex:
    """The rows of the export in a folder, or only those of some of its files."""

    def __init__(self, folder: Path, only: Collection[Path] | None = None) -> None:
        self._folder, self._only = folder, None if only is None else set(only)
        # Filled by the merge. An edited file is no longer its writer's work, so it is left to be imported.
        self.unchanged: set[Path] = set()
        self.edited: list[Path] = []
        self._edited_splits: list[dict[str, str | None]] = []

    def check(self) -> None:
        """Raise unless the export holds worlds, and all its files are there."""
        named = named_as_exported(self._folder)
        if odd := next((path for path in named if path not in export_files(self._folder)), None):
            next(exported_rows(odd), None)  # This names the fault, if the file cannot be read.
            raise NarrativeError(f"{odd} does not hold the rows of an export. `narrative import` takes other files.")
        card = self._folder / "README.md"
        listed = (
            re.findall(r'"((?:train|validation|test)(?:\.jsonl|-\d+\.parquet))"', card.read_text("utf-8", "replace"))
            if card.is_file()
            else []
        )
        if lost := next((name for name in listed if not (self._folder / name).is_file()), None):
            raise self._lacking(lost)
        for row in self._rows():
            if not (row.messages or (row.file or "").endswith(".json")):
                raise self._without_worlds()
            if row.file and not (self._folder / row.file).is_file():
                raise self._lacking(row.file)

    def merge_into(self, store: TableStore, intake: Intake) -> None:
        """Take in the worlds that are as they were exported. An edited one gets only its split."""
        take_in(store, self._chunks(most_worlds(store), judged_ids(store)), intake)
        assign(store, ASSIGNED_SPLITS.frame(self._edited_splits))

    def _chunks(self, size: int, known: set[str]) -> Iterator[Incoming]:
        found = filter(None, (self._attempt(row, row.world_id in known) for row in self._rows()))
        while some := list(islice(found, size)):
            configs = CONFIGS.frame(config_row(config, "") for _, config in some if config)
            schema = GENERATIONS.schema | {"world_id": pl.String(), "split": pl.String()}
            attempts = pl.from_dicts([attempt for attempt, _ in some], schema=schema)
            yield Incoming(configs.unique("config_id", maintain_order=True), attempts, REQUESTS.frame())

    def _rows(self) -> Iterator[_Row]:
        for path in export_files(self._folder):
            for row in exported_rows(path):
                if not {"file", "messages"} & row.keys():
                    if self._only is None:
                        raise self._without_worlds()
                    break
                try:
                    yield msgspec.convert(row, _Row)
                except msgspec.ValidationError as error:
                    raise NarrativeError(f"{path} has a row that is not as it was exported: {error}.") from None

    def _attempt(self, row: _Row, is_known: bool) -> tuple[dict[str, Any], Config | None] | None:
        path = self._folder / Path(row.file or "").name
        if self._only is not None and path not in self._only:
            return None
        reply = row.messages[-1].get("content", "") if row.messages else self._reply(row, path)
        if reply is None:
            self.edited.append(path)
            return None
        self.unchanged.add(path)
        try:
            config = msgspec.json.decode(row.config, type=Config) if row.config else None
        except msgspec.MsgspecError as error:
            raise NarrativeError(f"The config of {row.world_id} in {self._folder} is damaged: {error}.") from None
        # Conversion to the editor's format can give a world another id.
        world = None if row.draft or is_known else read(reply).world
        attempt = {"writer": row.writer, "model": row.model, "mode": row.mode, "attempt": 0, "status": "ok"}
        return attempt | {
            "generation_id": content_id(f"export {row.world_id}".encode()),
            "config_id": config and config.config_id,
            "source": row.file and os.fsencode(path).decode(errors="replace"),
            "reply": reply,
            "world_id": world.id if world else row.world_id,
            "split": row.split,
        }, config

    def _reply(self, row: _Row, path: Path) -> str | None:
        """Give the draft that a file was compiled from, or else its text. None if it has been edited."""
        first, *others = read_sources(path)
        if others or not isinstance(first.content, str):
            return None
        if row.checksum and row.checksum != content_id(first.content.encode()):
            # Saving it with other line ends or indentation is no edit.
            world = read(first.content).world
            if world is None or world.id != row.world_id:
                self._edited_splits.append({"world_id": world.id if world else None, "drawn_split": row.split})
                return None
        return row.draft or first.content

    def _lacking(self, name: str) -> NarrativeError:
        return NarrativeError(f"The export in {self._folder} lacks {name}. Copy it whole, or export again.")

    def _without_worlds(self) -> NarrativeError:
        return NarrativeError(f"The export in {self._folder} holds no worlds. Merge one of `worlds` or of `sft`.")
