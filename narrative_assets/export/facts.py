"""What a dataset card says of an export. All of it is measured on the worlds behind the exported rows."""

from dataclasses import dataclass

import msgspec
import polars as pl

from narrative_assets.evaluation.variety import Variety, measure
from narrative_assets.export.selection import AUTHOR, of_worlds
from narrative_assets.llm.types import Messages
from narrative_assets.pipeline.stages.variety import POOL, random_plays
from narrative_assets.store.schema.corpus import SPLITS, WHOLE
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS
from narrative_assets.store.schema.worlds import ORIGINS, WORLDS
from narrative_assets.store.table_store import TableStore
from narrative_assets.store.verdicts import VERDICTS

_OF_WORLD = ("accepted", "reward", "plot", "causal_graph", "exact", "choice_impact")
_OF_CONFIG = ("setting", "themes", "characters", "encounters", "spools", "endings")


@dataclass(frozen=True)
class Author:
    """A writer with one recipe. `prompt` is that of its first world, without any examples or passages of the user's."""

    writer: str
    model: str | None
    mode: str | None
    worlds: int
    settings: dict[str, str]
    prompt: Messages


@dataclass(frozen=True)
class Facts:
    """`worlds` has a row for each world, with its verdict, its config and its groups. `judges` are versions."""

    worlds: pl.DataFrame
    authors: list[Author]
    judges: list[str]
    variety: Variety | None


def gather(store: TableStore, attempts: pl.DataFrame) -> Facts:
    """Collect the facts about the worlds of these attempts, which have a `batch` and a `generation_id`."""
    batches = attempts.partition_by("batch", as_dict=True, maintain_order=True)
    frames = [_described(store, str(batch), some) for (batch,), some in batches.items()]
    groups = store.read(SPLITS, WHOLE, "batch", "world_id", "text_group", "structure_group")
    worlds = pl.concat(frames or [_described(store, "0000", attempts)]).unique(
        "world_id", keep="first", maintain_order=True
    )
    worlds = worlds.join(groups, on=("batch", "world_id"), how="left", maintain_order="left")
    authors = [_author(store, rows) for rows in worlds.partition_by(*AUTHOR, "recipe", maintain_order=True)]
    pool = worlds.filter("accepted").sort("world_id").head(POOL)
    plays = random_plays(store, pool.select("batch", "world_id").rows())
    return Facts(
        worlds,
        sorted(authors, key=lambda author: -author.worlds),
        sorted({str(VERDICTS.recipe(store, str(batch))).partition(" ")[0] for (batch,) in batches}),
        measure([plays[name] for name in pool["world_id"]]),
    )


def _described(store: TableStore, batch: str, attempts: pl.DataFrame) -> pl.DataFrame:
    own = of_worlds(attempts, "generation_id")
    rows = store.read(GENERATIONS, batch, "batch", "generation_id", "config_id", "recipe", *AUTHOR, where=own)
    for table, key, columns in (
        (ORIGINS, "generation_id", ("world_id",)),
        (WORLDS, "world_id", _OF_WORLD),
        (CONFIGS, "config_id", _OF_CONFIG),
    ):
        rows = rows.join(store.read(table, batch, key, *columns), on=key, how="left", maintain_order="left")
    return rows


def _author(store: TableStore, worlds: pl.DataFrame) -> Author:
    first = worlds.row(0, named=True)
    own = pl.col("generation_id") == first["generation_id"]
    row = store.read(GENERATIONS, first["batch"], "settings", "max_tokens", "prompt", "injected", where=own).row(
        0, named=True
    )
    settings = msgspec.json.decode(row["settings"] or "{}") | (
        {"max_tokens": str(row["max_tokens"])} if row["max_tokens"] else {}
    )
    sent: Messages = msgspec.json.decode(row["prompt"] or "[]")
    # Examples are worlds that may be of another split, and passages may be private.
    shown = [turn for turn in sent if turn["role"] == "system" or (turn is sent[-1] and not row["injected"])]
    return Author(first["writer"], first["model"], first["mode"], worlds.height, settings, shown)
