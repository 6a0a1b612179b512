"""What the schedule and the inbox should build next."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import batches_for
from narrative_assets.pipeline.status import batch_status
from narrative_assets.sources import json_files
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.table_store import TableStore

# A file that changed less long ago may still be being written.
SETTLING_SECONDS = 10


def next_batches(store: TableStore, in_progress: Collection[str]) -> dict[str, int]:
    """Choose a day's worth of the first batches that fall short of the target, each with how far to fill it.

    Those that may never be whole come after all others, so that they cannot stall the schedule.
    """
    schedule, room = store.settings.schedule, store.settings.batches * store.settings.batch_size
    due, doubtful = list[tuple[str, int]](), list[tuple[str, int]]()
    for batch, count in batches_for(store, min(schedule.target_worlds or room, room)).items():
        if len(due) == schedule.batches_per_day:
            break
        if batch in in_progress:
            continue
        try:
            status = batch_status(store, batch, verify=False)
            asked = store.read(GENERATIONS, batch, "config_id")["config_id"].n_unique()
        except NarrativeError:
            # Its run will fail, and name the file.
            doubtful.append((batch, count))
            continue
        if status.problems and not all(problem.is_derived for problem in status.problems):
            doubtful.append((batch, count))
        elif asked < count or status.behind or 2 * status.answered < count:
            due.append((batch, count))
        elif status.answered < count:
            doubtful.append((batch, count))
    return dict((due + doubtful)[: schedule.batches_per_day])


def arrivals(store: TableStore, after: int) -> tuple[list[Path], int]:
    """List the inbox's files that came or changed since a moment, in nanoseconds, and give the moment of the last."""
    (folder := store.root / "inbox").mkdir(exist_ok=True)
    settled, moments = time.time_ns() - SETTLING_SECONDS * 10**9, {}
    for file in json_files(folder):
        with suppress(FileNotFoundError):
            # The time of a change of status, since a move keeps the other. Moving a folder changes only the folder's.
            places = [file, *(parent for parent in file.parents if folder in parent.parents)]
            moments[file] = max(place.stat().st_ctime_ns for place in places)
    new = {file: moment for file, moment in moments.items() if after < moment <= settled}
    return list(new), max(new.values(), default=after)
