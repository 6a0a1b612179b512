"""Storing the user's files in the imported batches, a batch at a time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from narrative_assets.parallel import Progress, silently
from narrative_assets.pipeline.exported_worlds import ExportIndex
from narrative_assets.pipeline.merging import Intake
from narrative_assets.reading import read
from narrative_assets.settings import IMPORTED
from narrative_assets.sources import Source, export_files, find_files, read_sources
from narrative_assets.store import batches
from narrative_assets.store.assigned_splits import assign, assigned
from narrative_assets.store.schema.corpus import ASSIGNED_SPLITS
from narrative_assets.store.schema.generation import GENERATIONS, IMPORT_WRITER
from narrative_assets.store.schema.worlds import ORIGINS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id


class _Stored(NamedTuple):
    """Where an earlier version of a file's document lies."""

    batch: str
    replaced: bool


def import_files(
    store: TableStore, paths: Sequence[Path], progress: Progress = silently, intake: Intake | None = None
) -> Intake:
    """Store the documents that the store lacks. An edited file takes the place of its earlier version.

    A file of one of our exports is merged, with its config, writer and split.
    """
    files, _ = find_files(path.resolve() for path in paths)
    intake, merged = intake or Intake(), set[Path]()
    for folder, group in groupby(sorted(files, key=lambda file: file.parent), lambda file: file.parent):
        if export_files(folder):
            index = ExportIndex(folder, list(group))
            index.merge_into(store, intake)
            merged |= index.unchanged
    with store.lock(batches.OUTSIDE_LOCK):
        _import_plain(store, [file for file in files if file not in merged], intake, progress)
    return intake


def _import_plain(store: TableStore, files: Sequence[Path], intake: Intake, progress: Progress) -> None:
    known, flips = _stored_files(store), defaultdict[str, dict[str, bool]](dict)
    edits: list[tuple[str, str, str]] = []

    def new_rows() -> Iterator[dict[str, Any]]:
        for done, file in enumerate(files, 1):
            sources = read_sources(file)
            rows, earlier = list(map(_row, sources)), known[_file_of(sources[0].name)] if sources else {}
            now = {row["generation_id"] for row in rows}
            # A file that cannot be read today does not displace what was read from it.
            if any(row["status"] == "ok" for row in rows):
                for name, stored in earlier.items():
                    if stored.replaced == (name in now):
                        flips[stored.batch][name] = not stored.replaced
                live = [(stored.batch, name) for name, stored in earlier.items() if not stored.replaced]
                if len(rows) == len(live) == 1 and live[0][1] not in now and (world := read(rows[0]["reply"]).world):
                    edits.append((*live[0], world.id))
            yield from (row for row in rows if row["generation_id"] not in earlier)
            progress(done, len(files))

    _append(store, new_rows(), intake)
    _keep_splits(store, edits)
    for batch, states in flips.items():
        flipped = pl.col("generation_id").replace_strict(states, default=pl.col("replaced"), return_dtype=pl.Boolean)
        store.write(GENERATIONS, batch, store.read(GENERATIONS, batch).with_columns(replaced=flipped))
        intake.batches.add(batch)
        intake.replaced += sum(states.values())


def _stored_files(store: TableStore) -> dict[str, dict[str, _Stored]]:
    """Find the documents that each file has given, by their `generation_id`."""
    known: dict[str, dict[str, _Stored]] = defaultdict(dict)
    for batch in batches.outside_batches(store):
        rows = store.read(GENERATIONS, batch, "generation_id", "source", "replaced").drop_nulls("source")
        for name, source, replaced in rows.iter_rows():
            known[_file_of(source)][name] = _Stored(batch, bool(replaced))
    return known


def _file_of(source: str) -> str:
    return re.sub(r"#\d+$", "", source)


def _append(store: TableStore, rows: Iterator[dict[str, Any]], intake: Intake) -> None:
    """Fill the last imported batch, and then new ones."""
    batch = max(batches.outside_batches(store, IMPORTED), default=IMPORTED)
    while first := next(rows, None):
        present = store.read(GENERATIONS, batch)
        room, size = batches.most_worlds(store) - present.height, int(present["reply"].str.len_bytes().sum())
        if room <= 0 or size >= batches.MOST_BYTES:
            batch, present = batches.next_batch(store, IMPORTED), present.clear()
            room, size = batches.most_worlds(store), 0
        added = GENERATIONS.frame(_while_room(chain([first], rows), room, batches.MOST_BYTES - size))
        store.write(GENERATIONS, batch, pl.concat([present, added.with_columns(batch=pl.lit(batch))]))
        intake.batches.add(batch)
        intake.added += added.height


def _while_room(rows: Iterable[dict[str, Any]], count: int, size: int) -> Iterator[dict[str, Any]]:
    for taken, row in enumerate(rows, 1):
        yield row
        size -= len(row.get("reply", "").encode())
        if taken == count or size <= 0:
            return


def _keep_splits(store: TableStore, edits: Sequence[tuple[str, str, str]]) -> None:
    """Give each edited world the split of its earlier version, on which a model may have trained."""
    if edits:
        splits, rows = dict(assigned(store).rows()), []
        for batch, group in groupby(sorted(edits), lambda edit: edit[0]):
            worlds = dict(store.read(ORIGINS, batch, "generation_id", "world_id").rows())
            rows += [{"world_id": new, "drawn_split": splits.get(worlds.get(old))} for _, old, new in group]
        assign(store, ASSIGNED_SPLITS.frame(row for row in rows if row["world_id"] not in splits))


def _row(source: Source) -> dict[str, Any]:
    row = {"writer": IMPORT_WRITER, "attempt": 0, "source": source.name}
    if isinstance(source.content, str):
        result = {"status": "ok", "reply": source.content}
    else:
        fault = source.content.diagnostics[0]
        result = {"status": "unreadable", "error": f"{fault.code}: {fault.message}"}
    return {**row, **result, "generation_id": content_id("\0".join([source.name, *result.values()]).encode())}
