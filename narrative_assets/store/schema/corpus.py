"""What is measured across worlds."""

from narrative_assets.store.table import BATCH, Column, Table

QUALITY_METRICS = Table(
    "quality_metrics",
    "One row per batch and metric.",
    (
        BATCH,
        Column("metric", "VARCHAR", "Its name."),
        Column("value", "DOUBLE", "Its value."),
        Column("method", "VARCHAR", "How it was counted."),
    ),
)

TABLES = (QUALITY_METRICS,)
