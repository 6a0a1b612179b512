"""Which batches are still to be built."""

from collections.abc import Collection

from narrative_assets.errors import NarrativeError
from narrative_assets.pipeline.stages.configs import batches_for
from narrative_assets.pipeline.status import batch_status
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.table_store import TableStore


def next_batches(store: TableStore, in_progress: Collection[str]) -> dict[str, int]:
    """A day's worth of the first batches that fall short of the target, each with how far to fill it.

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
        if asked < count or status.behind or 2 * status.answered < count:
            due.append((batch, count))
        elif status.answered < count:
            doubtful.append((batch, count))
    return dict((due + doubtful)[: schedule.batches_per_day])
