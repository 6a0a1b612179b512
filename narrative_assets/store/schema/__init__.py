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
