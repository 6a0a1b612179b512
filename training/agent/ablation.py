"""Short runs with one improvement switched off at a time."""

from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from msgspec.structs import replace

from narrative_assets.store.table_store import TableStore
from training.agent.assembly import Agent
from training.agent.games.arcade import Arcade, arcade
from training.agent.schooling import School
from training.agent.settings import AgentSettings
from training.devices import set_up
from training.runs import ResultTable

ALL_ON = "nothing"


class Trial(NamedTuple):
    """For each seed: the mean score on held-out games, each kind counting alike."""

    without: str
    scores: list[float]


def trials(store: TableStore, settings: AgentSettings, names: Sequence[str], seeds: int) -> Iterator[Trial]:
    games, held_out = (arcade(store, settings.games, out) for out in (False, True))
    for name in (ALL_ON, *names):
        own = replace(settings, improvements=replace(settings.improvements, **{} if name == ALL_ON else {name: False}))
        yield Trial(name, [_run(replace(own, seed=own.seed + more), games, held_out) for more in range(seeds)])


def sheet(found: Sequence[Trial]) -> ResultTable:
    def shown(values: Sequence[float]) -> str:
        return f"{fmean(values):.3f}" + (f" ± {stdev(values) / len(values) ** 0.5:.3f}" if len(values) > 1 else "")

    rows = ((each.without, shown(each.scores), f"{fmean(each.scores) - fmean(found[0].scores):+.3f}") for each in found)
    return ResultTable(("switched off", "score ± standard error", "change"), tuple(rows))


def _run(settings: AgentSettings, games: Arcade, held_out: Arcade) -> float:
    set_up(settings)
    school = School(settings, Agent(settings), games)
    while school.steps < settings.learning.steps:
        school.step()
    player = school.agent.player
    kinds = ([game for some in levels.values() for game in some] for levels in held_out.values())
    return fmean(fmean(player.play(game, training=False).score for game in some) for some in kinds)
