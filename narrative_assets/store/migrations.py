"""The steps from each format of the store to the next. Opening a store takes those that it has not had."""

from collections.abc import Callable
from pathlib import Path

# The first leads from format 1 to format 2. A step is given the store's folder, and the new format is recorded only
# when it returns, so it must replace files whole and be safe to run again. A new column or table needs no step.
STEPS: list[Callable[[Path], None]] = []


def format_version() -> int:
    """Return the version of the store format that this release writes."""
    return len(STEPS) + 1
