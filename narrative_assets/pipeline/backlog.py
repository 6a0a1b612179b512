"""Which batches are still to be built."""

from collections.abc import Collection
from itertools import islice

from narrative_assets.store.home import Store
from narrative_assets.store.schema.generation import CONFIGS


def next_batches(store: Store, in_progress: Collection[str], finished: Collection[str]) -> list[str]:
    """A day's worth of the first batches that are not full, or whose last run did not finish."""

    def is_missing(batch: str) -> bool:
        return batch not in finished or store.read(CONFIGS, batch, "config_id").height < store.settings.batch_size

    waiting = (batch for batch in store.settings.batch_names() if batch not in in_progress and is_missing(batch))
    return list(islice(waiting, store.settings.schedule.batches_per_day))
