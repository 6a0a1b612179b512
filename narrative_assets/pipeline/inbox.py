"""The folder in the store whose files are imported without being asked for."""

import time
from contextlib import suppress
from pathlib import Path

from narrative_assets.sources import json_files
from narrative_assets.store.table_store import TableStore

# A file that changed less long ago may still be being written.
SETTLING_SECONDS = 10


def arrivals(store: TableStore, after: int) -> tuple[list[Path], int]:
    """The files that came or changed since a moment, in nanoseconds, and the moment of the last of them."""
    (folder := store.root / "inbox").mkdir(exist_ok=True)
    settled, moments = time.time_ns() - SETTLING_SECONDS * 10**9, {}
    for file in json_files(folder):
        with suppress(FileNotFoundError):
            # The time of a change of status, since a move keeps the other. Moving a folder changes only the folder's.
            places = [file, *(parent for parent in file.parents if folder in parent.parents)]
            moments[file] = max(place.stat().st_ctime_ns for place in places)
    new = {file: moment for file, moment in moments.items() if after < moment <= settled}
    return list(new), max(new.values(), default=after)
