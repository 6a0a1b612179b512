"""Refusing to read a store whose tables lag behind one another, or behind its settings.

Rows that an earlier release made are not behind, so its stores can be exported as they are.
"""

import polars as pl

from narrative_assets.duplicates.splits import holding_out
from narrative_assets.errors import NarrativeError
from narrative_assets.pipeline.stages import metrics, transitions, validate
from narrative_assets.store.lookup import playable_ids
from narrative_assets.store.schema.corpus import CORPUS_METRICS, SPLITS, WHOLE
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.schema.worlds import WORLDS
from narrative_assets.store.table_store import TableStore
from narrative_assets.store.verdicts import stale_verdicts

_REMEDY = "If no run is at work, `narrative repair` catches up."


def require_corpus(store: TableStore) -> None:
    """Raise unless every reply has been judged by the rubric in force, and every world has its split."""
    if stale := stale_verdicts(store):
        raise NarrativeError(stale)
    require_judged(store)
    require_splits(store)


def require_judged(store: TableStore) -> None:
    """Raise unless every stored reply has been judged."""
    for batch in sorted({*store.parts(GENERATIONS), *store.parts(WORLDS)}):
        if not validate.is_judged(store, batch):
            raise NarrativeError(f"Batch {batch} has replies that have not been judged. {_REMEDY}")


def require_splits(store: TableStore) -> None:
    """Raise unless every world has a split, and that is the one which `[splits]` asks for."""
    splits = store.read(SPLITS, WHOLE, "batch", "world_id", "split", "family", "drawn_split")
    worlds = [store.read(WORLDS, batch, "batch", "world_id", "plot") for batch in store.parts(WORLDS)]
    if not worlds:
        return
    rows = pl.concat(worlds).join(splits, on=("batch", "world_id"), how="left")
    if unsplit := rows.filter(pl.col("split").is_null())["batch"].first():
        raise NarrativeError(f"Batch {unsplit!s} has worlds without a split. {_REMEDY}")
    rows = rows.with_columns(drawn_split=pl.coalesce("drawn_split", "split"))
    if rows.select((holding_out(store.settings.splits.held_out) != pl.col("split")).any()).item():
        raise NarrativeError("The splits do not hold out the plots that `[splits]` names. Run `narrative repair`.")


def require_transitions(store: TableStore, batch: str) -> None:
    """Raise unless every playable world of a batch has been rehearsed."""
    if not transitions.OUTPUTS.covers(store, batch, playable_ids(store, batch)):
        raise NarrativeError(f"Batch {batch} has worlds without their transitions. {_REMEDY}")


def require_metrics(store: TableStore) -> None:
    """Raise unless `corpus_metrics` counts the worlds that there are."""
    store.checked_path(CORPUS_METRICS, WHOLE)
    if store.parts(WORLDS) and not metrics.CORPUS_STAGE.is_current(store, WHOLE):
        raise NarrativeError(f"The corpus has changed since it was measured. {_REMEDY}")
