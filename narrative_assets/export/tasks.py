"""Questions about plays, with answers from the engine."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import msgspec
import polars as pl

from narrative_assets.evaluation.tasks.generation import KINDS, check_request, tasks_of
from narrative_assets.evaluation.tasks.task import messages
from narrative_assets.export.kind import Chunk, Kind
from narrative_assets.export.selection import AUTHOR, Selection, of_worlds, selected_worlds
from narrative_assets.parallel import Progress, in_chunks, silently
from narrative_assets.reading import load
from narrative_assets.store.lookup import documents_of
from narrative_assets.store.table_store import TableStore

_TEXTS = ("task_id", "group", "world_id", "split", "kind", "difficulty", "story", "question", "answer", "scorer")
_LISTS = {
    "choices": pl.List(pl.String),
    "play": pl.List(pl.String),
    "refs": pl.List(pl.List(pl.String)),
    "prompt": pl.List(pl.Struct({"role": pl.String, "content": pl.String})),
}
_SCHEMA = pl.Schema([*((name, pl.String) for name in _TEXTS), *_LISTS.items()])


def tasks(kinds: Collection[str] = (), pairs: int = 1) -> Kind:
    """Define an export with at most `pairs` pairs of tasks from each world, of each of these kinds or of every kind."""
    check_request(kinds, pairs)
    return Kind(
        "tasks",
        "One row per question about a play: the `story` so far, the `question`, its `choices`, and the letter of the "
        "`answer`, which comes from the engine. `prompt` is the task as a chat. The two tasks of a `group` have the "
        "same question, choices and last scene, and opposite answers, so chance is 50%. "
        f"The kinds asked for: {', '.join(kind for kind in KINDS if kind in kinds or not kinds)}.",
        partial(_chunks, tuple(kinds), pairs),
        if_empty="There is no task to export: no accepted world gives grounds for one. `narrative run` makes worlds "
        "that do.",
    )


def _chunks(
    kinds: Collection[str], pairs: int, store: TableStore, selection: Selection, progress: Progress
) -> Iterator[Chunk]:
    for batch, worlds in selected_worlds(store, selection, progress):
        documents = documents_of(store, batch, worlds["world_id"].to_list())
        items = [(documents[name], name, split) for name, split in worlds.select("world_id", "split").iter_rows()]
        make = partial(_rows, kinds, pairs, store.settings.seed)
        rows = pl.concat(in_chunks(make, items, store.settings.workers, silently))
        described = rows.join(worlds.select("world_id", *AUTHOR), on="world_id", maintain_order="left")
        used = worlds.filter(of_worlds(rows))
        yield Chunk(described, used, remarks={"gave no task": worlds.height - used.height})


def _rows(kinds: Collection[str], pairs: int, seed: int, items: Sequence[tuple[str, str, str]]) -> pl.DataFrame:
    rows = [
        msgspec.json.decode(msgspec.json.encode(task)) | {"prompt": messages(task)}
        for document, world_id, split in items
        for task in tasks_of(load(document.encode()), world_id, split, seed, kinds=kinds, pairs=pairs)
    ]
    return pl.DataFrame(rows, _SCHEMA)
