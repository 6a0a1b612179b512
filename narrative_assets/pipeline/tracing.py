"""Rehearses every playable world of a batch, rejected ones too, for its transitions."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from narrative_assets.pipeline.stage import Frames, Stage
from narrative_assets.pipeline.work import Progress, in_chunks, silently
from narrative_assets.reading import load
from narrative_assets.store.home import Store
from narrative_assets.store.schema.dynamics import ARCS, STEPS, TABLES, TRANSITIONS
from narrative_assets.store.schema.worlds import DOCUMENTS
from narrative_assets.transitions.rows import TRANSITIONS_VERSION, dynamics

STAGE = Stage("transitions", TABLES)


def trace_batch(store: Store, batch: str, progress: Progress = silently) -> int:
    """Gives the number of worlds traced."""
    kept_plays = store.settings.sampled_plays

    def compute(missing: list[str], _: Frames) -> Iterator[Frames]:
        documents = store.read(DOCUMENTS, batch, "world_id", "document", where=pl.col("world_id").is_in(missing))
        return in_chunks(partial(_trace_chunk, kept_plays), documents.rows(), store.settings.workers, progress)

    return STAGE.update(
        store,
        batch,
        recipe=f"{TRANSITIONS_VERSION} {kept_plays}",
        keys=lambda: store.read(DOCUMENTS, batch, "world_id")["world_id"].to_list(),
        compute=compute,
    )


def _trace_chunk(kept_plays: int, documents: Sequence[tuple[str, ...]]) -> Frames:
    found = dynamics(((name, load(document.encode())) for name, document in documents), kept_plays)
    return {TRANSITIONS: found.transitions, STEPS: found.steps, ARCS: found.arcs}
