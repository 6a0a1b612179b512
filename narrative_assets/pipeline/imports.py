"""Storing the user's files in the imported batches, a batch at a time."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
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
    # The table has a row for every world of the corpus, so it is read once, and written once for each batch.
    splits, inherited = cache(lambda: dict(assigned(store).rows())), list[dict[str, str | None]]()

    def assign_inherited() -> None:
        if inherited:
            assign(store, ASSIGNED_SPLITS.frame(inherited))
            inherited.clear()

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
                if any(name not in now and not stored.replaced for name, stored in earlier.items()):
                    inherited.extend(_inherited_splits(store, splits(), rows, earlier))
            yield from (row for row in rows if row["generation_id"] not in earlier)
            progress(done, len(files))

    _append(store, new_rows(), intake, assign_inherited)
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


def _append(
    store: TableStore, rows: Iterator[dict[str, Any]], intake: Intake, before_write: Callable[[], None]
) -> None:
    """Fill the last imported batch, and then new ones."""
    batch = max(batches.outside_batches(store, IMPORTED), default=IMPORTED)
    while first := next(rows, None):
        present = store.read(GENERATIONS, batch)
        room, size = batches.most_worlds(store) - present.height, int(present["reply"].str.len_bytes().sum())
        if room <= 0 or size >= batches.MOST_BYTES:
            batch, present = batches.next_batch(store, IMPORTED), present.clear()
            room, size = batches.most_worlds(store), 0
        added = GENERATIONS.frame(_while_room(chain([first], rows), room, batches.MOST_BYTES - size))
        before_write()
        store.write(GENERATIONS, batch, pl.concat([present, added.with_columns(batch=pl.lit(batch))]))
        intake.batches.add(batch)
        intake.added += added.height


def _while_room(rows: Iterable[dict[str, Any]], count: int, size: int) -> Iterator[dict[str, Any]]:
    for taken, row in enumerate(rows, 1):
        yield row
        size -= len(row.get("reply", "").encode())
        if taken == count or size <= 0:
            return


def _inherited_splits(
    store: TableStore, splits: Mapping[str | None, str], rows: Sequence[dict[str, Any]], earlier: Mapping[str, _Stored]
) -> list[dict[str, str | None]]:
    """Give an edited file's new worlds the splits of those that it no longer has, on which a model may have trained.

    A world takes that of the one in its place, or if places have shifted, the one that is nearest to train.
    """
    names = earlier.keys() - {row["generation_id"] for row in rows}
    old = [
        (source, _world_id(reply))
        for batch in sorted({earlier[name].batch for name in names})
        for source, reply in store.read(GENERATIONS, batch, "source", "reply", where=_among(names)).rows()
    ]
    new = [(row["source"], _world_id(row.get("reply"))) for row in rows if row["generation_id"] not in earlier]
    still_there = {name for _, name in new}
    gone = [(source, splits[name]) for source, name in old if name in splits and name not in still_there]
    has_shifted = len(rows) != sum(not stored.replaced for stored in earlier.values())
    return [
        {"world_id": name, "drawn_split": split}
        for source, name in new
        if name not in splits
        for split in {split for place, split in gone if has_shifted or place == source} or {split for _, split in gone}
    ]


def _among(names: Collection[str]) -> pl.Expr:
    return pl.col("generation_id").is_in(names)


def _world_id(text: str | None) -> str | None:
    return world.id if text and (world := read(text).world) else None


def _row(source: Source) -> dict[str, Any]:
    row = {"writer": IMPORT_WRITER, "attempt": 0, "source": source.name}
    if isinstance(source.content, str):
        result = {"status": "ok", "reply": source.content}
    else:
        fault = source.content.diagnostics[0]
        result = {"status": "unreadable", "error": f"{fault.code}: {fault.message}"}
    return {**row, **result, "generation_id": content_id("\0".join([source.name, *result.values()]).encode())}
