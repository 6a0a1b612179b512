"""Gathers from a store what a model writer works from: its examples, the user's texts, and a judge."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

import msgspec
import polars as pl
from joblib.externals import loky

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config, brief_of, config_space, stored_configs
from narrative_assets.generation.prompts import Example
from narrative_assets.generation.retrieval import PassageRetriever
from narrative_assets.generation.writers.model import Commission
from narrative_assets.llm.session import model_fingerprint
from narrative_assets.quality.verdict import Verdict, judge
from narrative_assets.settings import Rubric, WriterSettings
from narrative_assets.store.files import write_bytes
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.schema.worlds import DOCUMENTS, ENCOUNTERS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.decoding import parse
from narrative_assets.storyworld.model import content_id

# The smallest first, since an example is paid for again in every prompt.
_EXAMPLES = """
SELECT batch, config_id, world_id, generation_id
FROM worlds JOIN (SELECT generation_id, mode FROM generations) USING (generation_id)
WHERE accepted AND worlds.config_id IS NOT NULL AND (mode != 'raw' OR $mode != 'draft')
ORDER BY encounters, reward DESC, world_id
LIMIT $count
"""
_WORTH_PROCESSES = 100
_IDLE_SECONDS = 30


def commission_for(store: TableStore, writer: WriterSettings, *, pin: bool = True) -> Commission:
    """Unless it may `pin` its choice of examples, this writes nothing."""
    examples = _examples(store, writer, pin) if writer.examples else ()
    shelf = (
        PassageRetriever([store.root / Path(path).expanduser() for path in writer.inject]) if writer.inject else None
    )
    structured = writer.structured or writer.mode == "prose"
    shaping = [model_fingerprint(writer), writer.mode, structured, examples, shelf and shelf.fingerprint]
    recipe = content_id(msgspec.json.encode(shaping))
    return Commission(writer, recipe, store.settings.seed, config_space(store).catalogue, examples, shelf)


def judges(tasks: int, workers: int) -> Executor:
    """Many replies are judged in other processes: a busy thread would hold the GIL against every request under way."""
    if tasks < _WORTH_PROCESSES or workers == 1:
        return ThreadPoolExecutor(1)
    # The timeout ends processes that a killed run leaves behind.
    pool: Executor = loky.ProcessPoolExecutor(workers or None, timeout=_IDLE_SECONDS, initializer=_stand_back)
    return pool


def _stand_back() -> None:
    """Ctrl-C is for the run to handle, and sending the next request comes before judging the last reply."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(10)


def judge_for(config: Config, rubric: Rubric, pool: Executor) -> Callable[[str], Awaitable[Verdict]]:
    return lambda text: asyncio.get_running_loop().run_in_executor(pool, judge, text, brief_of(config), rubric)


def _examples(store: TableStore, writer: WriterSettings, pin: bool) -> tuple[Example, ...]:
    """Chosen once and kept: if they changed as the corpus grew, every prompt would be new and be paid for again."""
    path = store.root / "journal" / f"examples-{writer.mode}-{writer.examples}.json"
    if not pin and not path.exists():
        return _choose(store, writer)
    with store.lock("examples"):
        if not path.exists():
            write_bytes(path, msgspec.json.encode(_choose(store, writer)))
    try:
        return msgspec.json.decode(path.read_bytes(), type=tuple[Example, ...])
    except msgspec.MsgspecError as error:
        raise NarrativeError(f"{path} is damaged ({error}). Restore it, or remove it to choose anew.") from None


def _choose(store: TableStore, writer: WriterSettings) -> tuple[Example, ...]:
    found = []
    if store.parts(GENERATIONS):
        with store.connect() as connection:
            found = connection.execute(_EXAMPLES, {"mode": writer.mode, "count": writer.examples}).fetchall()
    if len(found) < writer.examples:
        raise NarrativeError(
            f"{writer.examples} examples need as many accepted worlds, and the store has {len(found)} that fit. "
            "Run once without --examples, or with the procedural writer."
        )
    return tuple(_example(store, writer.mode, *row) for row in found)


def _example(store: TableStore, mode: str, batch: str, config_id: int, world_id: str, generation_id: str) -> Example:
    config = next(config for config in stored_configs(store, batch) if config.config_id == config_id)
    own = pl.col("world_id") == world_id
    if mode == "prose":
        return Example(config, store.read(ENCOUNTERS, batch, "text", where=own & pl.col("is_start")).item())
    if mode == "raw":
        return Example(config, store.read(DOCUMENTS, batch, "document", where=own).item())
    reply = store.read(GENERATIONS, batch, "reply", where=pl.col("generation_id") == generation_id).item()
    return Example(config, msgspec.json.encode(parse(reply)).decode())
