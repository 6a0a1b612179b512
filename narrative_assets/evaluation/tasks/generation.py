"""Makes the tasks of a world, or of a store, in pairs whose answers are opposite."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from random import Random

import duckdb
import polars as pl

from narrative_assets.duplicates.splits import SPLITS
from narrative_assets.errors import NarrativeError, require_one_of
from narrative_assets.evaluation.tasks import events
from narrative_assets.evaluation.tasks.candidate import Candidate
from narrative_assets.evaluation.tasks.positions import Sample, sample_positions, story
from narrative_assets.evaluation.tasks.task import Task
from narrative_assets.reading import load
from narrative_assets.store.lookup import document_of
from narrative_assets.store.queries import CANDIDATES, sql_error
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import World, content_id

KINDS: Mapping[str, Callable[[Sample], Iterable[Candidate]]] = {
    "event": events.events,
}


def tasks_of(
    world: World,
    world_id: str | None = None,
    split: str | None = None,
    seed: int = 0,
    *,
    kinds: Collection[str] = (),
    pairs: int = 1,
) -> list[Task]:
    """Make at most `pairs` pairs of tasks of each of these kinds, or of every kind. The tasks of a pair are adjacent.

    A kind's tasks do not depend on the other kinds asked for, and asking for more pairs keeps the first ones.
    """
    for kind in kinds:
        require_one_of("kind of task", kind, KINDS)
    world_id = world_id or world.id
    sample, tasks = sample_positions(world, Random(f"{seed} {world_id}")), []
    for kind in (kind for kind in KINDS if kind in kinds or not kinds):
        chance = Random(f"{seed} {world_id} {kind}")
        for _, pair in zip(range(pairs), _pairs(KINDS[kind](sample), chance), strict=False):
            tasks += _tasks(pair, world_id, split, kind, chance)
    return tasks


def stored_tasks(
    store: TableStore,
    *,
    split: str | None = None,
    where: str | None = None,
    kinds: Collection[str] = (),
    pairs: int = 1,
) -> Iterator[Task]:
    """Yield the tasks that an export would hold, one accepted world at a time, in a seeded order of the worlds."""
    require_one_of("split", split or "train", SPLITS)
    query = (
        f"SELECT batch, world_id, split FROM ({CANDIDATES})"
        f" WHERE accepted AND ($1::VARCHAR IS NULL OR split = $1) AND ({where or 'true'}\n)"
        " QUALIFY row_number() OVER (PARTITION BY world_id ORDER BY batch) = 1 ORDER BY md5(world_id || $2)"
    )
    with store.connect() as connection:
        try:
            chosen = pl.DataFrame(connection.sql(query, params=[split, str(store.settings.seed)]))
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise NarrativeError(f"Cannot select the worlds: {sql_error(error)}") from error
    for batch, world_id, its_split in chosen.iter_rows():
        world = load(document_of(store, batch, world_id))
        yield from tasks_of(world, world_id, its_split, store.settings.seed, kinds=kinds, pairs=pairs)


def _pairs(candidates: Iterable[Candidate], chance: Random) -> Iterator[tuple[Candidate, Candidate]]:
    """Match candidates that differ in their answer, and in nothing that is shown but the earlier scenes."""
    groups: dict[object, dict[str, list[Candidate]]] = defaultdict(lambda: defaultdict(list))
    for each in candidates:
        choices = frozenset((each.right.text, each.wrong.text))
        groups[each.question, choices, each.position.scene, len(each.position.turns)][each.right.text].append(each)
    matched = [list(group.values()) for group in groups.values() if len(group) == 2]
    chance.shuffle(matched)
    for one, other in matched:
        pair = chance.choice(one), chance.choice(other)
        if all(each.holds is None or each.holds() for each in pair):
            yield pair


def _tasks(
    pair: tuple[Candidate, Candidate], world_id: str, split: str | None, kind: str, chance: Random
) -> list[Task]:
    texts = tuple(chance.sample([each.right.text for each in pair], 2))
    group = content_id(repr((world_id, kind, texts, [(each.question, each.position.route) for each in pair])).encode())
    tasks = []
    for number, each in enumerate(chance.sample(pair, 2), 1):
        refs = dict((each.right, each.wrong))
        tasks.append(
            Task(
                task_id=f"{group}-{number}",
                group=group,
                world_id=world_id,
                split=split,
                kind=kind,
                difficulty=each.difficulty,
                story=story(each.turns or each.position.turns, each.position.scene),
                question=each.question,
                choices=texts,
                answer="AB"[texts.index(each.right.text)],
                play=each.position.route,
                refs=tuple(refs[text] for text in texts),
            )
        )
    return tasks
