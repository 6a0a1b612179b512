"""Taking in the attempts of another store or of an export, with their configs, writers and splits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import polars as pl

from narrative_assets.generation.configs import Config, configs_in, numbered_configs
from narrative_assets.parallel import Progress
from narrative_assets.pipeline.stages.configs import fill_configs
from narrative_assets.store import batches
from narrative_assets.store.assigned_splits import assign, combined
from narrative_assets.store.lookup import judged_ids
from narrative_assets.store.schema.corpus import ASSIGNED_SPLITS, SPLITS, WHOLE
from narrative_assets.store.schema.generation import CONFIGS, GENERATIONS, REQUESTS
from narrative_assets.store.schema.worlds import ORIGINS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id

# A foreign config is numbered by its content, far beyond any store's own, and within what JSON holds exactly.
_FIRST_FOREIGN_NUMBER = 2**52
# The attempts of one writer at one config belong together. A file stands alone.
_SERIES = pl.struct("writer", "recipe", of=pl.coalesce(pl.col("config_id").cast(pl.String), "generation_id"))


class Incoming(NamedTuple):
    """A batch's worth of rows. `attempts` are those of `generations`, each with its `world_id` and its `split`."""

    configs: pl.DataFrame
    attempts: pl.DataFrame
    requests: pl.DataFrame


@dataclass
class Intake:
    """What an import or a merge has stored: counts of documents, the batches changed, and the splits brought."""

    fills_own_batches: bool = True
    added: int = 0
    replaced: int = 0
    batches: set[str] = field(default_factory=set)
    splits: pl.DataFrame = field(default_factory=ASSIGNED_SPLITS.frame)


class Bridge(NamedTuple):
    """A family whose worlds had different splits. `here` and `there` give those by id, and `split` is now theirs."""

    family: str
    split: str
    here: dict[str, str]
    there: dict[str, str]

    def __str__(self) -> str:
        sides = (("here", self.here), ("there", self.there))
        worlds = ", ".join(f"{name} ({split} {side})" for side, some in sides for name, split in some.items())
        if len({*self.here.values(), *self.there.values()}) == 1:
            return f"The plots that this store holds out move these to {self.split}: {worlds}"
        return f"Duplicates, or answers to one config, bridge two splits, and are now all in {self.split}: {worlds}"


def store_chunks(other: TableStore, size: int, progress: Progress) -> Iterator[Incoming]:
    """Yield all that another store has, a batch at a time. Its files are cut into batches of `size`."""
    names = other.parts(GENERATIONS)
    for done, batch in enumerate(names, 1):
        splits = other.read(SPLITS, WHOLE, "world_id", "split", where=pl.col("batch") == batch)
        origins = other.read(ORIGINS, batch, "generation_id", "world_id").join(splits, on="world_id", how="left")
        attempts = other.read(GENERATIONS, batch, where=pl.col("replaced").ne_missing(True))
        attempts = attempts.join(origins, on="generation_id", how="left", maintain_order="left")
        configs, requests = other.read(CONFIGS, batch), other.read(REQUESTS, batch)
        for some in attempts.iter_slices(size) if configs.is_empty() else [attempts]:
            yield Incoming(configs, some, requests)
        progress(done, len(names))


def take_in(store: TableStore, chunks: Iterable[Incoming], intake: Intake) -> None:
    """Store the attempts that give a world which the store lacks, and record the splits of all their worlds."""
    with store.lock(batches.OUTSIDE_LOCK):
        known, brought = judged_ids(store), []
        for configs, attempts, requests in chunks:
            # First, since the worlds would otherwise draw splits of their own if another run refreshed the corpus.
            brought.append(attempts.select("world_id", drawn_split="split"))
            assign(store, brought[-1])
            is_new = pl.col("world_id").is_not_null() & ~pl.col("world_id").is_in(known & {*attempts["world_id"]})
            attempts = attempts.filter(is_new.any().over(_SERIES))
            known.update(attempts["world_id"].drop_nulls())
            intake.added += attempts.height
            configs = configs.filter(pl.col("config_id").is_in(attempts["config_id"].drop_nulls().to_list()))
            shared = _shared_numbers(store, configs)
            rest = attempts.drop("world_id", "split")
            if intake.fills_own_batches:
                rest = _into_own_batches(store, rest, requests, shared, intake)
            if rest.height:
                _into_new_batch(store, Incoming(configs, rest, requests), shared, intake)
        intake.splits = combined(intake.splits, *brought)


def splits_in_force(store: TableStore) -> pl.DataFrame:
    """Give each world's split as `bridges` takes it."""
    return store.read(SPLITS, WHOLE, "world_id", "split").unique("world_id").rename({"split": "drawn_split"})


def bridges(store: TableStore, here: pl.DataFrame, there: pl.DataFrame) -> list[Bridge]:
    """List the families whose worlds had different splits, or in which one that came in has not kept its own."""
    now = store.read(SPLITS, WHOLE, "world_id", "family", "split").unique("world_id")
    claims = pl.concat([here.with_columns(came=False), there.with_columns(came=True)]).join(now, on="world_id")
    is_moved = pl.col("came") & (pl.col("drawn_split") != pl.col("split"))
    parted = claims.filter(((pl.col("drawn_split").n_unique() > 1) | is_moved.any()).over("family"))
    parted = parted.sort("family", "world_id")
    return [
        Bridge(str(family), rows["split"][0], *(_splits_of(rows.filter(came=came)) for came in (False, True)))
        for (family,), rows in parted.group_by("family", maintain_order=True)
    ]


def _splits_of(rows: pl.DataFrame) -> dict[str, str]:
    return dict(rows.select("world_id", "drawn_split").rows())


def _shared_numbers(store: TableStore, configs: pl.DataFrame) -> list[int]:
    """List the numbers under which this store asks for the very same story."""
    theirs = configs_in(configs)
    ours = numbered_configs(store, [config.config_id for config in theirs])
    return [config.config_id for config in theirs if ours.get(config.config_id) == config]


def _into_own_batches(
    store: TableStore, attempts: pl.DataFrame, requests: pl.DataFrame, shared: list[int], intake: Intake
) -> pl.DataFrame:
    """Put answers to this store's own configs where a run would, so that it buys none again. Gives the others."""
    size, placed = store.settings.batch_size, list[str]()
    own = attempts.filter(pl.col("config_id").is_in(shared))
    for (number,), rows in own.group_by(pl.col("config_id") // size, maintain_order=True):
        batch = f"{number:04}"
        with store.lock(f"generations-{batch}"):
            present = store.read(GENERATIONS, batch)
            rows = rows.join(present, on=("config_id", "writer", "recipe"), how="anti", nulls_equal=True)
            if rows.is_empty():
                continue
            fill_configs(store, batch, max(rows["config_id"]) % size + 1)
            paid = requests.join(rows, on="generation_id", how="semi")
            frames = {GENERATIONS: pl.concat([present, rows])}
            if paid.height:
                frames[REQUESTS] = pl.concat([store.read(REQUESTS, batch), paid])
            store.write_together(batch, {each: some.with_columns(batch=pl.lit(batch)) for each, some in frames.items()})
        placed.extend(rows["generation_id"])
        intake.batches.add(batch)
    return attempts.filter(~pl.col("generation_id").is_in(placed))


def _into_new_batch(store: TableStore, incoming: Incoming, shared: list[int], intake: Intake) -> None:
    configs, attempts, requests = incoming
    configs = configs.join(attempts, on="config_id", how="semi")
    numbers = {each.config_id: _foreign_number(each) for each in configs_in(configs) if each.config_id not in shared}
    original = pl.when(pl.col("config_id").is_in(list(numbers))).then(pl.coalesce("original_id", "config_id"))
    frames = {GENERATIONS: attempts, CONFIGS: configs.with_columns(original_id=original)}
    frames[REQUESTS] = requests.join(attempts, on="generation_id", how="semi")
    batch = batches.next_batch(store, batches.MERGED)
    columns = {"batch": pl.lit(batch), "config_id": pl.col("config_id").replace(numbers)}
    frames = {table: rows.with_columns(**columns) for table, rows in frames.items() if rows.height}
    if CONFIGS in frames:
        frames[CONFIGS] = frames[CONFIGS].unique("config_id", keep="first", maintain_order=True)
    store.write_together(batch, frames)
    intake.batches.add(batch)


def _foreign_number(config: Config) -> int:
    content = msgspec.json.encode(msgspec.structs.replace(config, config_id=0))
    return _FIRST_FOREIGN_NUMBER + int(content_id(content), 16) % _FIRST_FOREIGN_NUMBER
