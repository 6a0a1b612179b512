"""The phase encoding of each world."""

from narrative_assets.store.table import Table

TABLES: tuple[Table, ...] = ()
