"""Which batches are still to be built."""

from collections.abc import Collection
from itertools import islice

from narrative_assets.pipeline.configs import batches_for
from narrative_assets.pipeline.inspection import batch_status
from narrative_assets.store.home import Store


def next_batches(store: Store, in_progress: Collection[str]) -> dict[str, int]:
    """A day's worth of the first batches that fall short of the target, each with how far to fill it."""
    schedule, room = store.settings.schedule, store.settings.batches * store.settings.batch_size

    def falls_short(batch: str, count: int) -> bool:
        status = batch_status(store, batch, verify=False)
        return status.answered < count or status.state in ("behind", "damaged")

    wanted = batches_for(store, min(schedule.target_worlds or room, room)).items()
    waiting = (each for each in wanted if each[0] not in in_progress and falls_short(*each))
    return dict(islice(waiting, schedule.batches_per_day))
