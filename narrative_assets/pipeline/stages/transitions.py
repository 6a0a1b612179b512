"""Rehearses every playable world of a batch, rejected ones too, for its transitions."""

from collections.abc import Sequence
from functools import partial

from narrative_assets.engine.program import Program
from narrative_assets.pipeline.stage import PerWorld, Playable, per_world_stage
from narrative_assets.store.incremental import Frames, IncrementalTables
from narrative_assets.store.schema.dynamics import ARCS, STEPS, TABLES, TRANSITIONS
from narrative_assets.store.table_store import TableStore
from narrative_assets.transitions.rows import TRANSITIONS_VERSION, tabulated
from narrative_assets.transitions.trace import Trace, trace


def _per_world(store: TableStore) -> PerWorld:
    kept_plays = store.settings.sampled_plays
    return PerWorld(f"{TRANSITIONS_VERSION} {kept_plays}", partial(_rows, kept_plays))


def _rows(kept_plays: int, worlds: Sequence[Playable]) -> Frames:
    def traced(playable: Playable) -> Trace:
        program, log = playable.rehearsed or (Program(playable.world), None)
        return trace(program, kept_plays, log)

    found = tabulated((playable.world_id, traced(playable)) for playable in worlds)
    return {TRANSITIONS: found.transitions, STEPS: found.steps, ARCS: found.arcs}


STAGE = per_world_stage(
    "transition_db",
    "Where each choice really leads and what it does to the state, from 1,000 random plays of each playable world.",
    IncrementalTables("transitions", TABLES),
    _per_world,
)
