"""Rehearses every playable world of a batch, rejected ones too, for its transitions and the outcomes of its choices."""

from collections.abc import Sequence
from functools import partial

from narrative_assets.engine.choice_odds import choice_odds
from narrative_assets.engine.program import Program
from narrative_assets.pipeline.stage import PerWorld, Playable, per_world_stage
from narrative_assets.store.incremental import Frames, IncrementalTables
from narrative_assets.store.schema import choices, dynamics
from narrative_assets.store.schema.dynamics import ARCS, STEPS, TRANSITIONS
from narrative_assets.store.table_store import TableStore
from narrative_assets.transitions.choices import CHOICES_VERSION, choice_tables
from narrative_assets.transitions.rows import TRANSITIONS_VERSION, tabulated
from narrative_assets.transitions.trace import trace

OUTPUTS = IncrementalTables("transitions", (*dynamics.TABLES, *choices.TABLES))


def _per_world(store: TableStore) -> PerWorld:
    kept_plays = store.settings.sampled_plays
    return PerWorld(f"{TRANSITIONS_VERSION} {kept_plays} {CHOICES_VERSION}", partial(_rows, kept_plays))


def _rows(kept_plays: int, worlds: Sequence[Playable]) -> Frames:
    traces, odds = [], []
    for playable in worlds:
        program, log, states = playable.rehearsed or (Program(playable.world), None, None)
        traced = trace(program, kept_plays, log)
        traces.append((playable.world_id, traced))
        odds.append((playable.world_id, program, choice_odds(program, traced.log, states)))
    found = tabulated(traces)
    return {TRANSITIONS: found.transitions, STEPS: found.steps, ARCS: found.arcs, **choice_tables(odds)}


STAGE = per_world_stage(
    "transition_db",
    "Each choice of each playable world: its words, where it leads, what it does to the state, and the endings' odds.",
    OUTPUTS,
    _per_world,
)
