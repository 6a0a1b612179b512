"""What agents did in games."""

from narrative_assets.store.table import Table

TABLES: tuple[Table, ...] = ()
