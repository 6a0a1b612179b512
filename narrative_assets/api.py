"""The Python interface to a corpus."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, TypeAlias

import duckdb
import numpy as np
import polars as pl
from msgspec.structs import replace

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.bench.run import bench
from narrative_assets.evaluation.review import review
from narrative_assets.export.exporting import Exported, export, kind_named
from narrative_assets.export.selection import Duplicates, Selection
from narrative_assets.generation.writers.base import Writer
from narrative_assets.generation.writers.registry import WriterChoice, make_writer
from narrative_assets.phase.query import Hit
from narrative_assets.phase.search import search
from narrative_assets.pipeline import curation
from narrative_assets.pipeline.build import LocalRunner, build, config_limit
from narrative_assets.pipeline.curation import Added
from narrative_assets.pipeline.dry_run import Estimate, estimate
from narrative_assets.pipeline.repair import repair
from narrative_assets.pipeline.status import Status, store_status
from narrative_assets.progress import ProgressDisplay
from narrative_assets.reading import load
from narrative_assets.settings import Rubric
from narrative_assets.sources import find_files
from narrative_assets.store.lookup import documents_of, stored_world
from narrative_assets.store.queries import CANDIDATES, queries, sql_error
from narrative_assets.store.table_store import TableStore
from narrative_assets.store.user_sql import refuse_writes
from narrative_assets.storyworld.diagnostics import quoted
from narrative_assets.storyworld.model import World

StrPath: TypeAlias = str | os.PathLike[str]

_WORLDS_AT_ONCE = 200


class Store:
    """A corpus in a folder. Get one from `create` or `open`.

    Each call reads narrative.toml and the tables afresh, so it sees what the command or the UI has done meanwhile.
    """

    def __init__(self, path: StrPath | None = None, *, rubric: Rubric | None = None, progress: bool = True) -> None:
        if not isinstance(rubric, Rubric | None):
            raise NarrativeError(f"`rubric` must be an na.Rubric, not {type(rubric).__name__}.")
        self.path = TableStore.open(_folder(path)).root
        self._rubric, self._display = rubric, ProgressDisplay(progress)

    @classmethod
    def open(cls, path: StrPath | None = None, *, rubric: Rubric | None = None, progress: bool = True) -> "Store":
        """Open an existing store, by default NARRATIVE_HOME or ./data.

        `rubric` takes the place of `[rubric]` in narrative.toml for this object. `progress` goes to stderr.
        """
        return cls(path, rubric=rubric, progress=progress)

    @classmethod
    def create(
        cls,
        path: StrPath | None = None,
        *,
        seed: int | None = None,
        batch_size: int | None = None,
        rubric: Rubric | None = None,
        progress: bool = True,
    ) -> "Store":
        """Make a store, or open the one that is there. `seed` and `batch_size` are fixed once it has a config."""
        made = TableStore.create(_folder(path), seed=_plain(seed), batch_size=_plain(batch_size))
        return cls(made.root, rubric=rubric, progress=progress)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def build(
        self,
        worlds: int | None = None,
        *,
        accepted: int | None = None,
        writer: str | Writer | None = None,
        **settings: Any,
    ) -> None:
        """Build the first `worlds` configs (1,000 by default) through every stage, doing only what is missing.

        With `accepted`, go on until that many worlds pass; `worlds` then limits the configs. `writer` is a name or a
        Writer, and `settings` override `[writer]` in narrative.toml, as in `model="m", max_cost=5`.
        """
        store, worlds, accepted = self._tables(), _plain(worlds), _plain(accepted)
        most = config_limit(store, worlds, accepted)
        build(store, self._runner(store), make_writer(store, _choice(writer, settings)), most, accepted)

    def estimate(self, worlds: int | None = None, *, writer: str | Writer | None = None, **settings: Any) -> Estimate:
        """Estimate the requests, tokens, cost and storage that `build` would use, and change nothing."""
        store = self._tables()
        return estimate(store, _choice(writer, settings), config_limit(store, _plain(worlds), None))

    def add(self, paths: StrPath | Iterable[StrPath]) -> Added:
        """Import storyworlds, drafts, JSON Lines files and folders. What cannot be played is kept with the reason."""
        listed = [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        find_files(listed)
        store = self._tables()
        return curation.add(store, self._runner(store), listed, self._display)

    def merge(self, other: "Store | StrPath") -> Added:
        """Bring in another store, or an export of `worlds` or `sft`, with its configs, writers and splits."""
        source, store = curation.merge_source(other.path if isinstance(other, Store) else Path(other)), self._tables()
        return curation.merge(store, self._runner(store), source, self._display)

    def remove(
        self, ids: str | Iterable[str] | None = None, *, where: str | None = None, reason: str | None = None
    ) -> list[str]:
        """Take worlds out of the corpus, index, exports and training, and list the ids of those that were still in.

        They are named by their ids, or by a condition as in `worlds`. Their replies are kept.
        """
        store = self._tables()
        worlds = curation.select_removals(store, _listed(ids), where)
        curation.remove(store, self._runner(store), worlds, reason)
        return worlds["world_id"].to_list()

    def restore(self, ids: str | Iterable[str] | None = None, *, where: str | None = None) -> list[str]:
        """Undo `remove`, and list the ids that came back. `where` may also name the removal's `reason`."""
        store = self._tables()
        worlds = curation.select_removals(store, _listed(ids), where, undo=True)
        curation.restore(store, self._runner(store), worlds)
        return worlds["world_id"].to_list()

    def sql(self, query: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None) -> pl.DataFrame:
        """Run a DuckDB query, or one of the examples by its name. `parameters` fill its `?` or `$name` marks."""
        query = queries("examples").get(query, query)
        with self._tables().connect() as connection:
            try:
                refuse_writes(connection, self.path, query)
                result = connection.sql(query, params=parameters)
                if result is None:
                    raise NarrativeError("That gives no table. The store is changed by `build` and `add`, not by SQL.")
                return pl.DataFrame(result)
            except (duckdb.Error, pl.exceptions.PolarsError) as error:
                raise NarrativeError(sql_error(error)) from error

    def world(self, world_id: str) -> World:
        """Load the playable world that has this id, or the only one whose id starts so."""
        if not isinstance(world_id, str) or not world_id:
            raise NarrativeError(f"A world's id is a string such as '3f2a9c', not {quoted(world_id)}.")
        return stored_world(self._tables(), world_id)

    def worlds(self, where: str | None = None) -> Iterator[World]:
        """Iterate over the playable worlds, rejected ones too, reading a few at a time.

        `where` is a condition in SQL on the columns of `worlds`, of its split and of its config, such as "accepted".
        """
        rows = self.sql(
            f"SELECT batch, world_id FROM ({CANDIDATES}) WHERE playable AND ({where or 'true'}\n)"
            " QUALIFY row_number() OVER (PARTITION BY world_id ORDER BY batch) = 1 ORDER BY batch, config_id, world_id"
        )
        return self._load(rows)

    def export(
        self,
        kind: str,
        folder: StrPath,
        *,
        format: Literal["jsonl", "parquet"] = "jsonl",
        split: str | None = None,
        where: str | None = None,
        distinct: Duplicates | Iterable[Duplicates] = (),
        mode: Literal["draft", "raw"] = "draft",
        sent_prompts: bool = False,
        state: bool = False,
        kinds: str | Collection[str] = (),
        pairs: int = 1,
        license: str | None = None,
        version: str | None = None,
        citation: str | None = None,
    ) -> Exported:
        """Write a dataset with its splits and its card. The arguments are those of `narrative export`."""
        selection = Selection(split, where, (distinct,) if isinstance(distinct, str) else tuple(distinct))
        task_kinds = (kinds,) if isinstance(kinds, str) else kinds
        chosen = kind_named(kind, mode, sent_prompts, state=state, task_kinds=task_kinds, pairs=_plain(pairs))
        given, store = {"license": license, "version": version, "citation": citation}, self._tables()
        dataset = replace(store.settings.dataset, **{key: str(text) for key, text in given.items() if text is not None})
        store = TableStore(store.root, replace(store.settings, dataset=dataset))
        with self._display.step(kind) as progress:
            return export(store, chosen, Path(folder), selection, format, progress)

    def review(self, worlds: int | None = None, *, writer: str | None = None, **settings: Any) -> pl.DataFrame:
        """Have a chat model score sampled plays, and return their rows of `reviews`. A stored reply is used again.

        `writer` is "openai" or "local", and `settings` override `[review]`, as in `model="m", plays=1, where="true"`.
        """
        with self._display.step("reviews") as progress:
            return review(self._tables(), {"worlds": worlds, "name": writer} | settings, progress)

    def bench(self, *, writer: str | None = None, **settings: Any) -> pl.DataFrame:
        """Score a chat model on questions and as a player, and return its rows of `bench_scores`.

        `settings` are the flags of `narrative bench`, as in `model="m", questions=60, plays=10, kinds=["event"]`.
        """
        flags = {"name": writer} | {key: _plain(value) for key, value in settings.items()}
        with self._display.step("bench") as progress:
            return bench(self._tables(), flags, progress)

    def search(self, **query: Any) -> list[Hit]:
        """Find worlds by how they play, by an arc, by a transition or by text. It takes the keywords of `na.search`."""
        query.setdefault("progress", self._display.note)
        return search(home=self.path, **query)

    def status(self) -> Status:
        """Say how far each batch has come, and check every file."""
        return store_status(self._tables())

    def repair(self, *, accept_loss: bool = False) -> int:
        """Rebuild what is damaged or behind, without asking a writer. Gives the number of batches rebuilt.

        With `accept_loss`, the store goes on without the files that cannot be rebuilt.
        """
        store = self._tables()
        return repair(store, self._runner(store), accept_loss)

    def _tables(self) -> TableStore:
        store = TableStore.open(self.path)
        return TableStore(store.root, replace(store.settings, rubric=self._rubric)) if self._rubric else store

    def _runner(self, store: TableStore) -> LocalRunner:
        return LocalRunner(store, self._display)

    def _load(self, rows: pl.DataFrame) -> Iterator[World]:
        store = self._tables()
        for some in rows.iter_slices(_WORLDS_AT_ONCE):
            for batch, group in groupby(some.rows(), itemgetter(0)):
                names = [name for _, name in group]
                documents = documents_of(store, batch, names)
                yield from (load(documents[name].encode()) for name in names)


def _folder(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _listed(ids: str | Iterable[str] | None) -> list[str] | None:
    return None if ids is None else [ids] if isinstance(ids, str) else list(ids)


def _choice(writer: str | Writer | None, settings: dict[str, Any]) -> WriterChoice:
    if not isinstance(writer, str | None):
        if settings:
            raise NarrativeError(f"A writer that is given as an object takes no settings, such as {min(settings)}.")
        return writer
    if paths := settings.get("inject"):
        # As with the flag, a path is relative to the working folder and not to the store.
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        settings["inject"] = [str(Path(path).expanduser().resolve()) for path in listed]
    return {"name": writer} | {key: _plain(value) for key, value in settings.items()}


def _plain(value: Any) -> Any:
    """Turn a path into a string, and a NumPy number into Python's, as settings hold them."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value
