"""Dagster's own history, which lives inside the store so that the command and the UI share it."""

from pathlib import Path

import dagster as dg

from narrative_assets.store.files import write_bytes
from narrative_assets.store.table_store import TableStore

_FIRST_YAML = b"""\
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    # Each run already uses every core.
    max_concurrent_runs: 2
"""
_DAGSTER_YAML = (
    _FIRST_YAML
    + b"""\
  pools:
    # One run at a time asks a model, since each keeps to the rate limits by itself, and one trains.
    granularity: run
    default_limit: 1
run_retries:
  # Only for a run whose process died. A step that fails would fail again.
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false
"""
)


def dagster_home(store: TableStore) -> Path:
    """Prepare the folder for DAGSTER_HOME. Its dagster.yaml is left alone once the user has changed it."""
    home = store.root / "dagster"
    with store.lock("dagster"):
        if not (home / "dagster.yaml").exists() or (home / "dagster.yaml").read_bytes() == _FIRST_YAML:
            write_bytes(home / "dagster.yaml", _DAGSTER_YAML)
            # Two processes that create Dagster's databases at once can collide, so that happens under the lock.
            dg.DagsterInstance.from_config(str(home)).dispose()
    return home
