"""Dagster wiring. `dagster_defs.definitions` is a code location, and `build_definitions` joins yours."""

from dagster_defs.definitions import build_definitions

__all__ = ["build_definitions"]
