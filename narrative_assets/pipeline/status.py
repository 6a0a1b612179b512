"""How far each batch has come, and which of the store's files are missing or damaged. It changes nothing."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import polars as pl
from msgspec import Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.phase import text_embeddings
from narrative_assets.pipeline.stages import minhash, phase, transitions, validate
from narrative_assets.pipeline.stages.splits import SPLITS_RECORD, splits_are_current
from narrative_assets.settings import IMPORTED
from narrative_assets.store.catalog import damaged_catalog_files
from narrative_assets.store.checksums import is_broken
from narrative_assets.store.lookup import playable_ids
from narrative_assets.store.schema import TABLES
from narrative_assets.store.schema.corpus import CORPUS_METRICS, QUALITY_METRICS, SPLITS, WHOLE
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS, REQUESTS
from narrative_assets.store.schema.worlds import WORLDS
from narrative_assets.store.table import Table
from narrative_assets.store.table_store import TableStore

_STAGES = (validate.STAGE, transitions.STAGE, minhash.STAGE, phase.STAGE, text_embeddings.EMBEDDINGS)
_OF_BATCHES = (CONFIGS, GENERATIONS, QUALITY_METRICS, *(table for stage in _STAGES for table in stage.tables))
_REPAIR = "Run `narrative repair`."
_RESTORE = "Restore it from a copy. Failing that, remove it"
_REMEDIES = {
    CONFIGS: f"{_RESTORE} and run `narrative run` as before.",
    GENERATIONS: f"{_RESTORE} and repeat the `narrative run` or `import` that made it. No reply is bought twice.",
    REQUESTS: f"{_RESTORE}. The worlds stay, but the record of spending is lost.",
    SPLITS: f"{_RESTORE} and {SPLITS_RECORD}, and run `narrative repair`. Some worlds may then change their split.",
}


class Problem(Struct, frozen=True):
    path: str
    fault: Literal["missing", "damaged"]
    remedy: str

    @property
    def is_derived(self) -> bool:
        return self.remedy == _REPAIR


class BatchStatus(Struct, frozen=True):
    """`behind` names the first asset whose rows are not up to date."""

    batch: str
    state: Literal["complete", "partial", "behind", "damaged"]
    configs: int
    answered: int
    worlds: int
    accepted: int
    behind: str | None
    problems: list[Problem]


def _started_batches(store: TableStore) -> list[str]:
    return sorted({part for table in _OF_BATCHES for part in store.parts(table)})


def batch_status(store: TableStore, batch: str, verify: bool = True) -> BatchStatus:
    """Without `verify` it is quick, and takes the files to be as their records say."""
    problems = list(_batch_problems(store, batch)) if verify else []
    if problems:
        return BatchStatus(batch, "damaged", 0, 0, 0, 0, None, problems)
    configs, answers = (
        store.read(CONFIGS, batch, "config_id").height,
        store.read(GENERATIONS, batch, "config_id", "status"),
    )
    answered = answers.filter(pl.col("status") != "failed")["config_id"].n_unique() if configs else answers.height
    try:
        accepted, behind = store.read(WORLDS, batch, "accepted")["accepted"], next(_behind(store, batch), None)
    except NarrativeError:
        # A file that no record vouches for, which its stage would write afresh in any case.
        accepted, behind = pl.Series([], dtype=pl.Boolean), "validated_corpus"
    is_full = batch == IMPORTED or answered == store.settings.batch_size
    state: Literal["complete", "partial", "behind"] = "behind" if behind else "complete" if is_full else "partial"
    return BatchStatus(batch, state, configs, answered, len(accepted), int(accepted.sum()), behind, [])


def survey(store: TableStore) -> tuple[list[BatchStatus], list[Problem]]:
    """Every batch that has been started, and the problems of the whole store."""
    batches = [batch_status(store, batch) for batch in _started_batches(store)]
    return batches, [*(problem for batch in batches for problem in batch.problems), *_other_problems(store)]


def _other_problems(store: TableStore) -> Iterator[Problem]:
    """In the files that are not built batch by batch."""
    yield from (_problem(path, _REPAIR) for path in damaged_catalog_files(store.root))
    if (store.root / SPLITS_RECORD).exists() and not store.parts(SPLITS):
        yield _problem(store.path(SPLITS, WHOLE), _REMEDIES[SPLITS])
    for table in (table for table in TABLES if table not in _OF_BATCHES):
        remedy = _REPAIR if table == CORPUS_METRICS else _REMEDIES.get(table, f"{_RESTORE}, and lose its rows.")
        yield from (
            _problem(store.path(table, part), remedy)
            for part in store.parts(table)
            if _is_lost(store, table, part, False)
        )


def corpus_behind(store: TableStore) -> list[str]:
    """The assets over all batches that lack some of them."""
    if not store.parts(WORLDS):
        return []
    current = {
        "phase_index": phase.index_is_current(store),
        "corpus_splits": splits_are_current(store),
        "corpus_metrics": store.path(CORPUS_METRICS, WHOLE).exists(),
    }
    return [name for name, is_current in current.items() if not is_current]


def _batch_problems(store: TableStore, batch: str) -> Iterator[Problem]:
    owed = {CONFIGS: batch != IMPORTED, GENERATIONS: validate.STAGE.has_rows(store, batch), QUALITY_METRICS: False}
    for table, is_owed in owed.items():
        if _is_lost(store, table, batch, is_owed):
            yield _problem(store.path(table, batch), _REMEDIES.get(table, _REPAIR))
    for stage in _STAGES:
        # Embeddings are made again by the next search that needs them, so they may be absent.
        spoiled = (path for path in stage.spoiled(store, batch) if stage != text_embeddings.EMBEDDINGS or path.exists())
        yield from (_problem(path, _REPAIR) for path in spoiled)


def _behind(store: TableStore, batch: str) -> Iterator[str]:
    if not validate.STAGE.is_current(store, batch, validate.recipe(store), validate.keys(store, batch)):
        yield "validated_corpus"
    playable = playable_ids(store, batch)
    for name, work in (("transition_db", transitions.tracing(store)), ("world_signatures", minhash.signing())):
        if not work.stage.is_current(store, batch, work.recipe, playable):
            yield name
    if not phase.STAGE.is_current(store, batch, phase.recipe(), phase.keys(store, batch)):
        yield "phase_vectors"
    measured = dict(store.read(QUALITY_METRICS, batch, "metric", "value").iter_rows())
    worlds = store.read(WORLDS, batch, "accepted", "reward")
    now = (worlds.height, worlds["accepted"].sum(), worlds.select(pl.mean("reward")).item() or 0)
    if not all(map(math.isclose, now, (measured.get(name, 0) for name in ("worlds", "accepted", "mean_reward")))):
        yield "quality_metrics"


def _is_lost(store: TableStore, table: Table, part: str, is_owed: bool) -> bool:
    if not store.path(table, part).exists():
        return is_owed
    try:
        store.read(table, part)
    except NarrativeError:
        return True
    return is_broken(store.path(table, part))


def _problem(path: Path, remedy: str) -> Problem:
    return Problem(str(path), "damaged" if path.exists() else "missing", remedy)
