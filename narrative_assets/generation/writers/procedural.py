"""The writer that needs no model."""

import logging
from collections.abc import Iterator, Sequence
from functools import cache, partial

from narrative_assets.generation import procedural
from narrative_assets.generation.catalogues import Catalogue
from narrative_assets.generation.configs import config_space
from narrative_assets.generation.procedural.library import shortfalls
from narrative_assets.generation.writers.base import Attempt, Task, WriterContext
from narrative_assets.parallel import in_chunks
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import content_id


class ProceduralWriter:
    """Writes each draft from the packs of plots, on every core."""

    name = "procedural"
    # A store keeps the worlds that an earlier release wrote, whatever this one would write.
    fingerprint = None

    def __init__(self, store: TableStore) -> None:
        self._catalogue, self._workers = config_space(store).catalogue, store.settings.workers

    def write(self, tasks: Sequence[Task], context: WriterContext) -> Iterator[Attempt]:
        """Answer every task with a draft."""
        if tasks:
            _warn_once(self._catalogue)
        for chunk in in_chunks(partial(_drafts, context.seed, self._catalogue), tasks, self._workers, context.progress):
            yield from chunk


@cache
def _warn_once(catalogue: Catalogue) -> None:
    for shortfall in shortfalls(catalogue):
        logging.getLogger(__name__).warning("warning: %s", shortfall)


def _drafts(seed: int, catalogue: Catalogue, tasks: Sequence[Task]) -> list[Attempt]:
    return [
        task.answer(
            draft_json(procedural.write_draft(task.config, seed + task.rollout, catalogue)),
            cost=0.0,
            generation_id=content_id(f"procedural {procedural.VERSION} {seed} {task.config.config_id}".encode()),
        )
        for task in tasks
    ]
