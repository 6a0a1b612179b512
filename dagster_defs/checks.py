"""An asset check for each query in sql/checks/<asset>. A query gives the rows that break its rule."""

import warnings

import dagster as dg
from dagster_duckdb import DuckDBResource

from dagster_defs.partitions import BATCHES
from dagster_defs.resources import StoreResource, views
from narrative_assets.store.queries import SQL_FOLDER, queries, summary


def _check(asset: str, name: str, query: str) -> dg.AssetChecksDefinition:
    """It keeps the batch from flowing on, unless its comment starts with "Warning"."""
    blocking = not summary(query).startswith("Warning")

    @dg.asset_check(asset=asset, name=name, description=summary(query), blocking=blocking, partitions_def=BATCHES)
    def check(
        context: dg.AssetCheckExecutionContext, store: StoreResource, duckdb: DuckDBResource
    ) -> dg.AssetCheckResult:
        with views(duckdb, store.open(), context.partition_key) as connection:
            broken = connection.execute(query).fetchall()
        return dg.AssetCheckResult(
            passed=not broken,
            severity=dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN,
            description=summary(query),
            metadata={"rows that break it": len(broken), "first rows": str(broken[:5])},
        )

    return check


with warnings.catch_warnings():
    # Checks on partitions are a preview feature, and Dagster says so once for each at every start.
    warnings.filterwarnings("ignore", ".*partitions_def", dg.PreviewWarning)
    defs = dg.Definitions(
        asset_checks=[
            _check(folder.name, name, query)
            for folder in sorted((SQL_FOLDER / "checks").iterdir())
            for name, query in queries(f"checks/{folder.name}").items()
        ]
    )
