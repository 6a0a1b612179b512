"""Every table of the store."""

from narrative_assets.store.schema import corpus, dynamics, generation, phase, worlds
from narrative_assets.store.table import Table

TABLES: tuple[Table, ...] = (*generation.TABLES, *worlds.TABLES, *dynamics.TABLES, *phase.TABLES, *corpus.TABLES)
