"""Groups the duplicates of all batches, and puts each world in train, validation or test."""

import numpy as np
import polars as pl

from narrative_assets.duplicates.groups import THRESHOLD, Rows, group, similarities
from narrative_assets.duplicates.minhash import BANDS
from narrative_assets.duplicates.splits import families, holding_out, settle
from narrative_assets.pipeline.stage import Stage, StageContext
from narrative_assets.store.assigned_splits import LOCK, assigned, combined
from narrative_assets.store.files import write_bytes
from narrative_assets.store.schema.corpus import ASSIGNED_SPLITS, SIGNATURES, SPLITS, WHOLE
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.schema.worlds import ORIGINS, WORLDS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import content_id

# Raise this when the groups can change, so that stores find them again. Worlds keep their splits.
GROUPING_VERSION = 1
_RECORD = "state/splits"


def split_corpus(store: TableStore) -> int:
    """Split the corpus, and give the number of worlds grouped: all of them, or 0 if no batch has changed."""
    with store.lock(LOCK):
        batches = store.parts(WORLDS)
        inputs = _inputs(store, batches)
        if _is_recorded(store, inputs):
            return 0
        earlier = assigned(store)
        rows = _split(store, batches, earlier) if batches else SPLITS.frame()
        store.write_together(WHOLE, {SPLITS: rows, ASSIGNED_SPLITS: combined(earlier, rows)})
        write_bytes(store.root / _RECORD, _stamp(store, inputs))
    return rows.height


def _is_current(store: TableStore, _: str) -> bool:
    return _is_recorded(store, _inputs(store, store.parts(WORLDS)))


def _inputs(store: TableStore, batches: list[str]) -> str:
    sums = [store.checksum(table, batch) for batch in batches for table in (WORLDS, ORIGINS, SIGNATURES)]
    return content_id(f"{GROUPING_VERSION} {THRESHOLD} {sums} {store.settings.splits.held_out}".encode())


def _is_recorded(store: TableStore, inputs: str) -> bool:
    return (store.root / _RECORD).exists() and (store.root / _RECORD).read_bytes() == _stamp(store, inputs)


def _stamp(store: TableStore, inputs: str) -> bytes:
    return f"{inputs} {store.checksum(SPLITS, WHOLE)} {store.checksum(ASSIGNED_SPLITS, WHOLE)}".encode()


def _split(store: TableStore, batches: list[str], earlier: pl.DataFrame) -> pl.DataFrame:
    judged = pl.concat([_judged(store, batch) for batch in batches])
    # A world that stands in two batches is one row here. In this order, a group's first row has its least id.
    ids = judged["world_id"].unique().sort().rechunk()
    worlds = ids.to_frame().with_row_index("row")
    configs = pl.concat([_configs(store, batch) for batch in batches]).join(worlds, on="world_id")

    groupings = []
    for kind in ("text", "structure"):
        firsts, columns = _groups(store, batches, ids, kind)
        groupings.append(firsts)
        worlds = worlds.join(columns, on="row", how="left", maintain_order="left")
    worlds = worlds.with_columns(family=ids.gather(families(groupings, configs)))

    known, earlier = worlds.select("world_id", "family"), earlier.rename({"drawn_split": "earlier"})
    for facts in (earlier, configs.group_by("world_id").agg(pl.col("config_id").min())):
        known = known.join(facts, on="world_id", how="left", maintain_order="left")
    rows = judged.join(worlds.drop("row").with_columns(drawn_split=settle(known)), on="world_id", maintain_order="left")
    return rows.with_columns(split=holding_out(store.settings.splits.held_out)).drop("plot")


def _judged(store: TableStore, batch: str) -> pl.DataFrame:
    """A split is for good, so a world gets none before it has the signatures that find its duplicates."""
    signed = store.read(SIGNATURES, batch, "world_id")["world_id"].to_list()
    ready = ~pl.col("playable") | pl.col("world_id").is_in(signed)
    return store.read(WORLDS, batch, "batch", "world_id", "plot", where=ready)


def _configs(store: TableStore, batch: str) -> pl.DataFrame:
    """By way of `origins`, because two configs can be answered with the same world."""
    attempts = store.read(GENERATIONS, batch, "generation_id", "config_id").drop_nulls()
    return store.read(ORIGINS, batch).join(attempts, on="generation_id").select("world_id", "config_id")


def _groups(store: TableStore, batches: list[str], ids: pl.Series, kind: str) -> tuple[Rows, pl.DataFrame]:
    """The first row of each world's group, and the columns of the worlds that have a signature of this kind."""
    column = f"{kind}_minhash"
    signatures, present = np.zeros((len(ids), BANDS), np.int64), np.zeros(len(ids), bool)
    for batch in batches:
        part = store.read(SIGNATURES, batch, "world_id", column).drop_nulls()
        places = ids.search_sorted(part["world_id"]).to_numpy()
        inside = np.flatnonzero(places < len(ids))
        listed = inside[(ids.gather(places[inside]) == part["world_id"].gather(inside)).to_numpy()]
        signatures[places[listed]] = part[column].list.to_array(BANDS).to_numpy().reshape(-1, BANDS)[listed]
        present[places[listed]] = True
    rows, signatures = np.flatnonzero(present), signatures[present]
    leaders, firsts = group(signatures), np.arange(len(ids))
    firsts[rows] = rows[leaders]
    columns = {
        "row": pl.Series(rows, dtype=pl.UInt32),
        f"{kind}_group": ids.gather(firsts[rows]),
        f"{kind}_similarity": similarities(signatures, np.arange(len(rows)), leaders).round(3),
    }
    return firsts, pl.DataFrame(columns)


def _run(context: StageContext) -> int:
    grouped = split_corpus(context.store)
    sizes = context.store.read(SPLITS, WHOLE, "split")["split"].value_counts()
    context.metadata.update({f"{name} worlds": count for name, count in sizes.rows()})
    if unknown := _plots_without_worlds(context.store):
        context.note(f"[splits] holds out plots that no world has: {', '.join(map(repr, unknown))}")
    return grouped


def _plots_without_worlds(store: TableStore) -> list[str]:
    named = {plot for plots in store.settings.splits.held_out.values() for plot in plots}
    for batch in store.parts(WORLDS) if named else ():
        named.difference_update(store.read(WORLDS, batch, "plot")["plot"].unique())
    return sorted(named)


STAGE = Stage(
    "corpus_splits",
    "Each world's groups of duplicates across all batches, and its split. No split parts a group or a config.",
    _run,
    deps=("validated_corpus", "world_signatures"),
    tables=(SPLITS, ASSIGNED_SPLITS),
    per_batch=False,
    is_current=_is_current,
)
