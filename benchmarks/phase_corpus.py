"""The generated worlds that the search benchmarks share, kept in the temporary folder between runs."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np
import polars as pl
from numpy.typing import NDArray

from narrative_assets.generation import procedural
from narrative_assets.generation.configs import ConfigSpace
from narrative_assets.phase import text_embeddings
from narrative_assets.phase.encoding import DIMENSIONS, encode_worlds
from narrative_assets.phase.vectors import Codes, as_rows
from narrative_assets.pipeline.stage import StageContext
from narrative_assets.pipeline.stages import phase_vectors
from narrative_assets.pipeline.stages.phase_index import refresh_index
from narrative_assets.settings import SpaceSettings
from narrative_assets.store.files import replacing
from narrative_assets.store.schema.dynamics import ARCS, TRANSITIONS
from narrative_assets.store.schema.worlds import WORLDS as TABLE_OF_WORLDS
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.drafts.compiler import compile_draft
from narrative_assets.storyworld.model import World, content_id, world_id
from narrative_assets.transitions.rows import TRANSITIONS_VERSION, dynamics

# The encoding's widths and the index's settings were chosen on seed 1.
SEED = 2
WORLDS = 10_000
BATCH_SIZE = 1000

_BUCKETS = 2048
_ROUNDS = 3


@cache
def config_space() -> ConfigSpace:
    return ConfigSpace(SpaceSettings(), Path())


def generated(number: int) -> World:
    """Those from `WORLDS` on are not in the corpus."""
    space = config_space()
    return compile_draft(procedural.write_draft(space.config(SEED, number), SEED, space.catalogue))


def corpus() -> tuple[TableStore, pl.DataFrame]:
    """A store with their transitions, arcs and index, and the profile of each world in the order of their numbers."""
    recipe = f"{TRANSITIONS_VERSION} {[world_id(generated(number)) for number in range(50)]}"
    store = TableStore.create(Path(tempfile.gettempdir(), f"narrative-search-{content_id(recipe.encode())}"))
    profiles = []
    for first in range(0, WORLDS, BATCH_SIZE):
        batch = f"{first // BATCH_SIZE:04}"
        path = store.root / "profiles" / f"{batch}.parquet"
        if not path.exists():
            worlds = [generated(number) for number in range(first, first + BATCH_SIZE)]
            found = dynamics((world_id(world), world) for world in worlds)
            store.write(TRANSITIONS, batch, found.transitions.with_columns(batch=pl.lit(batch)))
            store.write(ARCS, batch, found.arcs.with_columns(batch=pl.lit(batch)))
            with replacing(path) as temporary:
                profile(worlds).write_parquet(temporary)
        phase_vectors.STAGE.run(StageContext(store, batch))
        profiles.append(pl.read_parquet(path))
        # Judging would take longer than all the rest, and a search asks no more of these rows.
        store.write(TABLE_OF_WORLDS, batch, profiles[-1].select("world_id", batch=pl.lit(batch), playable=True))
    refresh_index(store)
    return store, pl.concat(profiles)


def phase_codes(worlds: Sequence[World]) -> Codes:
    """Zeros for a world in which no choice can be made, as when an edit takes its only open option."""
    found = dynamics((str(number), world) for number, world in enumerate(worlds))
    rows, codes = encode_worlds(found.transitions, found.arcs), np.zeros((len(worlds), DIMENSIONS), np.int8)
    codes[rows["world_id"].cast(pl.Int64)] = as_rows(rows["vector"], DIMENSIONS)
    return codes


def profile(worlds: Sequence[World]) -> pl.DataFrame:
    """What the baselines see of each world."""
    colours = [_colours(world) for world in worlds]
    return pl.DataFrame(
        {
            "world_id": [world_id(world) for world in worlds],
            "opening": [text_embeddings.opening(world) for world in worlds],
            "counts": np.array([_counts(world) for world in worlds], np.float32),
            "graph_hash": [crc32(repr(sorted(found.items())).encode()) for found in colours],
            "subtrees": np.array([_histogram(found) for found in colours]),
        }
    )


def _counts(world: World) -> list[int]:
    options, reactions = list(world.options()), list(world.reactions())
    return [
        *map(len, (world.encounters, options, reactions, world.characters, world.properties, world.spools)),
        sum(len(reaction.effects) for reaction in reactions),
        sum(not encounter.options for encounter in world.encounters),
        sum(option.visibility is not True or option.performability is not True for option in options),
        sum(reaction.consequence is None for reaction in reactions),
    ]


def _colours(world: World) -> Counter[int]:
    """Weisfeiler-Lehman colours of the encounters, whose links are reactions labelled by their number of effects."""
    colour: dict[str | None, int] = {each.id: len(each.options) for each in world.encounters}
    seen = Counter(colour.values())
    for _ in range(_ROUNDS):
        links = {
            each.id: sorted((len(r.effects), colour.get(r.consequence, -1)) for o in each.options for r in o.reactions)
            for each in world.encounters
        }
        colour = {name: crc32(repr((colour[name], out)).encode()) for name, out in links.items()}
        seen.update(colour.values())
    return seen


def _histogram(colours: Counter[int]) -> NDArray[np.float32]:
    """Square roots of the counts, so that the commonest colours do not drown the telling ones."""
    counts = np.bincount([colour % _BUCKETS for colour in colours], list(colours.values()), _BUCKETS)
    return np.sqrt(counts / counts.sum()).astype(np.float32)
