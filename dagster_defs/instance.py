"""Dagster's own history, which lives inside the store so that the command and the UI share it."""

from pathlib import Path

import dagster as dg

from narrative_assets.store.files import write_bytes
from narrative_assets.store.home import Store

_DAGSTER_YAML = b"""\
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    # Each run already uses every core.
    max_concurrent_runs: 2
"""


def dagster_home(store: Store) -> Path:
    """The folder for DAGSTER_HOME. Its dagster.yaml is written once, and is the user's from then on."""
    home = store.root / "dagster"
    with store.lock("dagster"):
        if not (home / "dagster.yaml").exists():
            write_bytes(home / "dagster.yaml", _DAGSTER_YAML)
            # Two processes that create Dagster's databases at once can collide, so that happens under the lock.
            dg.DagsterInstance.from_config(str(home)).dispose()
    return home
