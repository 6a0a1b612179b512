"""Every table of the store."""

from narrative_assets.store.schema import (
    bench,
    choices,
    corpus,
    dynamics,
    episodes,
    generation,
    phase,
    reviews,
    training,
    worlds,
)
from narrative_assets.store.table import Table

TABLES: tuple[Table, ...] = tuple(
    table
    for module in (generation, worlds, dynamics, choices, phase, corpus, training, episodes, reviews, bench)
    for table in module.TABLES
)

# The tables whose rows each belong to one world, and whose views therefore leave out the removed worlds.
HIDING_REMOVED = frozenset(
    {*worlds.TABLES, *dynamics.TABLES, *choices.TABLES, *phase.TABLES, corpus.SIGNATURES, corpus.SPLITS}
    - {worlds.ORIGINS}
)
# The tables that `narrative repair` can make again from the others.
DERIVED = HIDING_REMOVED | {worlds.ORIGINS, corpus.ASSIGNED_SPLITS, corpus.QUALITY_METRICS, corpus.CORPUS_METRICS}
