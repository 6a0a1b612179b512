"""The names of batches. A numbered one holds the store's own configs, and the others hold worlds from outside."""

from narrative_assets.settings import IMPORTED
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.table_store import TableStore

MERGED = "merged"
# Held by whoever adds to the batches from outside.
OUTSIDE_LOCK = f"generations-{IMPORTED}"
# A batch is judged in memory, where a world takes up to ten times its text.
_MOST_WORLDS, MOST_BYTES = 500, 32 * 2**20


def is_numbered(batch: str) -> bool:
    """Say whether a batch is filled from the store's own configs."""
    return batch.isdigit()


def outside_batches(store: TableStore, kind: str = "") -> list[str]:
    """List the imported and the merged batches, or those of one kind, in order."""
    return [batch for batch in store.parts(GENERATIONS) if not is_numbered(batch) and batch.startswith(kind)]


def next_batch(store: TableStore, kind: str) -> str:
    """Name a new batch of imported or of merged worlds."""
    numbers = [int(batch.partition("-")[2] or 0) for batch in outside_batches(store, kind)]
    return IMPORTED if kind == IMPORTED and not numbers else f"{kind}-{max(numbers, default=0) + 1:04}"


def most_worlds(store: TableStore) -> int:
    """Say how many worlds a batch from outside may hold."""
    return min(store.settings.batch_size, _MOST_WORLDS)
