"""The store: Parquet files under one folder, and the DuckDB views over them."""
