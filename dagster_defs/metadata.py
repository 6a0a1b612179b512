"""What the UI shows of a table: its columns, its row count and its first rows."""

from typing import Any

import dagster as dg
import duckdb

from narrative_assets.store.table import Table

_PREVIEW_ROWS = 5
_PREVIEW_WIDTH = 80


def columns_of(table: Table) -> dict[str, Any]:
    """Metadata for an asset's definition."""
    columns = [dg.TableColumn(column.name, column.type, column.description) for column in table.columns]
    return {"dagster/table_name": table.name, "dagster/column_schema": dg.TableSchema(columns)}


def materialized(
    connection: duckdb.DuckDBPyConnection, worked: int, *tables: Table, **more: Any
) -> dg.MaterializeResult[None]:
    """The result of an asset whose main table comes first. `worked` counts the items that were not already done."""
    counts = {table.name: connection.execute(f"SELECT count(*) FROM {table.name}").fetchall()[0][0] for table in tables}
    names = [column.name for column in tables[0].columns]
    # A table, not Markdown, so that story text stays text.
    query = f"SELECT left(COLUMNS(*)::VARCHAR, {_PREVIEW_WIDTH}) FROM (FROM {tables[0].name} LIMIT {_PREVIEW_ROWS})"
    records = [dg.TableRecord(dict(zip(names, row, strict=True))) for row in connection.execute(query).fetchall()]
    schema = dg.TableSchema([dg.TableColumn(name) for name in names])
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": counts.pop(tables[0].name),
            **{f"{name} rows": count for name, count in counts.items()},
            "newly done": worked,
            **more,
            "preview": dg.MetadataValue.table(records, schema),
        }
    )
