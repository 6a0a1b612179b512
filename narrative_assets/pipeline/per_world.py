"""Stages whose rows for a world depend on that world alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import polars as pl

from narrative_assets.engine.program import Program
from narrative_assets.engine.rehearsal import Log
from narrative_assets.parallel import Progress, in_chunks
from narrative_assets.reading import load
from narrative_assets.store.incremental import Frames, IncrementalTables
from narrative_assets.store.lookup import playable_ids
from narrative_assets.store.schema.worlds import DOCUMENTS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import World


class Playable(NamedTuple):
    """`rehearsed` has the compiled world and the judge's random plays, if those are at hand."""

    world_id: str
    document: str
    world: World
    rehearsed: tuple[Program, Log] | None = None


@dataclass(frozen=True)
class PerWorld:
    stage: IncrementalTables
    recipe: str
    rows: Callable[[Sequence[Playable]], Frames]

    def update(self, store: TableStore, batch: str, progress: Progress, handover: "Handover | None") -> int:
        """Gives the number of worlds that had no rows."""

        def compute(missing: list[str], _: Frames) -> Iterator[Frames]:
            handed = handover.take(self) if handover else []
            if rest := set(missing).difference(*(names for names, _ in handed)):
                documents = store.read(DOCUMENTS, batch, "world_id", "document", where=pl.col("world_id").is_in(rest))
                yield from in_chunks(partial(_rows, self), documents.rows(), store.settings.workers, progress)
            # What was just judged stands last in `documents`, so the rows are in the same order either way.
            for names, frames in handed:
                wanted = pl.col("world_id").is_in(names.intersection(missing))
                yield {table: frame.filter(wanted) for table, frame in frames.items()}

        return self.stage.update(store, batch, self.recipe, partial(playable_ids, store, batch), compute)


class Handover:
    """Rows that the judge makes for later stages of the same run and batch, while it has each world compiled.

    Reading a world back costs more than its rows do. They wait in memory, because a check may yet stop the batch.
    """

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, str], list[tuple[set[str], Frames]]] = defaultdict(list)

    def put(self, later: PerWorld, world_ids: set[str], frames: Frames) -> None:
        self._waiting[later.stage.name, later.recipe].append((world_ids, frames))

    def take(self, later: PerWorld) -> list[tuple[set[str], Frames]]:
        return self._waiting.pop((later.stage.name, later.recipe), [])


def _rows(work: PerWorld, documents: Sequence[tuple[str, ...]]) -> Frames:
    return work.rows([Playable(name, document, load(document.encode())) for name, document in documents])
