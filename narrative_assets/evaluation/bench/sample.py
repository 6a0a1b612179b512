"""The questions and the goals of a run, spread over as many worlds and kinds as they can be."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from random import Random
from typing import NamedTuple, TypeVar

import msgspec
import polars as pl

from narrative_assets.engine.forecast import Forecaster
from narrative_assets.engine.outcomes import Chance
from narrative_assets.errors import NarrativeError, require_one_of
from narrative_assets.evaluation.sampled_worlds import SampledWorld
from narrative_assets.evaluation.tasks import Task, task_from_row, tasks_of
from narrative_assets.reading import load
from narrative_assets.storyworld.text_files import shown_path

T = TypeVar("T")


class Goal(NamedTuple):
    """An ending to play for, with its chance from the start."""

    world: SampledWorld
    ending: str
    chance: Chance

    @property
    def name(self) -> str:
        """The world's id and the ending's."""
        return f"{self.world.world_id}/{self.ending}"


def sample_goals(worlds: Iterable[SampledWorld], count: int, seed: int) -> Iterator[Goal]:
    """Take up to `count` endings that a player can reach and can miss."""

    def goals_of(world: SampledWorld) -> list[Goal]:
        chances = Forecaster(load(world.document)).chances()
        goals = [Goal(world, ending, each) for ending, each in chances.items() if each.witness and each.random < 1]
        Random(f"{seed} {world.world_id}").shuffle(goals)
        return goals

    return islice(_in_turn(map(goals_of, worlds), list.pop), count)


def sample_questions(by_world: Iterable[list[Task]], count: int) -> Iterator[Task]:
    """Take whole groups of tasks until there are `count`. Each world gives the kind that has been taken least."""
    taken: Counter[str] = Counter()

    def groups_of(tasks: list[Task]) -> list[list[Task]]:
        groups = defaultdict(list)
        for task in tasks:
            groups[task.group].append(task)
        return list(groups.values())

    def rarest(groups: list[list[Task]]) -> list[Task]:
        return groups.pop(min(range(len(groups)), key=lambda n: taken[groups[n][0].kind]))

    groups = _in_turn(map(groups_of, by_world), rarest)
    while taken.total() < count and (group := next(groups, None)):
        taken[group[0].kind] += len(group)
        yield from group


def questions_about(worlds: Iterable[SampledWorld], kinds: Collection[str], seed: int) -> Iterator[list[Task]]:
    """Yield each world's tasks, which are those that an export holds."""
    return (tasks_of(load(each.document), each.world_id, each.split, seed, kinds=kinds) for each in worlds)


def questions_in(file: Path, kinds: Collection[str]) -> list[list[Task]]:
    """Read a JSON Lines or Parquet file of exported tasks, and give each world's tasks."""
    if file.is_dir():
        raise NarrativeError(f"{shown_path(file)} is a folder. Name one file of the export, such as its test.jsonl.")
    try:
        if file.suffix == ".parquet":
            rows = pl.read_parquet(file, glob=False).to_dicts()
        else:
            rows = msgspec.json.Decoder().decode_lines(file.read_bytes())
    except (OSError, UnicodeDecodeError, msgspec.DecodeError, pl.exceptions.PolarsError) as error:
        raise NarrativeError(f"Cannot read tasks from {shown_path(file)}: {error}") from error
    tasks, by_world = dict.fromkeys(map(task_from_row, rows)), defaultdict(list)
    for kind in kinds if tasks else ():
        require_one_of("kind of task in that file", kind, sorted({task.kind for task in tasks}))
    for task in (task for task in tasks if task.kind in kinds or not kinds):
        by_world[task.world_id].append(task)
    return list(by_world.values())


def _in_turn(piles: Iterable[list[T]], take: Callable[[list[T]], T]) -> Iterator[T]:
    """Take one item from each pile, and go round again until all are empty. A pile is made only when it is needed."""
    while True:
        left = []
        for pile in filter(None, piles):
            yield take(pile)
            left.append(pile)
        if not (piles := left):
            return
