"""Dagster wiring for the library. `dagster_defs.definitions` is the code location."""
