"""Evaluates policies on the same held-out games, and ablates the improvements to training."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from msgspec.structs import replace

from narrative_assets.engine.outcomes import wilson_interval
from narrative_assets.evaluation.metrics import bootstrap_interval
from narrative_assets.parallel import Progress, silently
from narrative_assets.store.table_store import TableStore
from training.agent.episode_log import EpisodeLog
from training.agent.factory import Agent
from training.agent.games.envs import Envs, load_envs
from training.agent.games.interface import Game
from training.agent.rollout import Player
from training.agent.settings import AgentSettings
from training.agent.train_loop import TrainLoop
from training.runs import ResultTable

ALL_ON = "nothing"


class PolicyResult(NamedTuple):
    """A policy's result on a suite. `won` is the mean share of a world's goals reached. TextWorld has one.

    `fallbacks` is the share of moves that were made for the policy, because it had no well-formed reply.
    """

    games: str
    played: int
    policy: str
    won: float
    low: float
    high: float
    score: float
    over_random: tuple[float, float, float] | None
    fallbacks: float


def suites(games: Envs) -> dict[str, list[Game]]:
    """Group games into suites: each level of a challenge, and all storyworlds together."""
    found: defaultdict[str, list[Game]] = defaultdict(list)
    for kind, levels in games.items():
        for level, some in levels.items():
            found[kind if kind == "storyworld" else f"{kind} {level}"] += some
    return found


def evaluate_policies(
    players: Mapping[str, Player], games: Envs, episode_log: EpisodeLog | None = None, progress: Progress = silently
) -> list[PolicyResult]:
    """Play each policy through each suite, and return its win rate with an interval, and against random play."""
    found, done = [], 0
    total = len(players) * sum(map(len, suites(games).values()))
    for suite, some in suites(games).items():
        baseline: list[float] = []
        for policy, player in sorted(players.items(), key=lambda item: (item[0] != "random", item[0] == "oracle")):
            results: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
            fallbacks: list[bool] = []
            for game in some:
                # So that a figure does not depend on what else is in the table.
                random.seed(f"{player.settings.seed} {game.name}")
                episode = player.play(game, training=False)
                results[game.family].append((episode.won, episode.score))
                fallbacks += (turn.chosen is None for turn in episode.turns)
                if episode_log is not None:
                    episode_log.add(episode, f"{policy}/{game.name}", policy)
                progress(done := done + 1, total)
            won, scores = ([fmean(each[column] for each in own) for own in results.values()] for column in (0, 1))
            gains = [own - other for own, other in zip(won, baseline, strict=True)] if baseline else None
            interval = wilson_interval(sum(won), len(won)) if len(won) == len(some) else bootstrap_interval(won)
            over = (fmean(gains), *bootstrap_interval(gains)) if gains else None
            fell_back = fmean(fallbacks or [0])
            found.append(PolicyResult(suite, len(some), policy, fmean(won), *interval, fmean(scores), over, fell_back))
            baseline = won if policy == "random" else baseline
    return found


def results_table(found: Sequence[PolicyResult]) -> ResultTable:
    """Format the policies' results as a table."""

    def shown(value: float, low: float, high: float) -> str:
        return f"{value:.2f} [{low:.2f}, {high:.2f}]"

    rows = (
        (
            *(each.games, str(each.played), each.policy, shown(each.won, each.low, each.high), f"{each.score:.2f}"),
            shown(*each.over_random) if each.over_random else "-",
            f"{each.fallbacks:.0%}",
        )
        for each in found
    )
    return ResultTable(("games", "played", "policy", "won", "score", "won, less random", "fallbacks"), tuple(rows))


class Trial(NamedTuple):
    """One ablation's mean held-out score for each seed, each kind of game counting alike."""

    without: str
    scores: list[float]


def ablate(store: TableStore, settings: AgentSettings, names: Sequence[str], seeds: int) -> Iterator[Trial]:
    """Train with all improvements on, and then with each of `names` off in turn."""
    games, held_out = (load_envs(store, settings.games, out) for out in (False, True))
    for name in (ALL_ON, *names):
        own = replace(settings, improvements=replace(settings.improvements, **{} if name == ALL_ON else {name: False}))
        seeded = (replace(own, seed=own.seed + more) for more in range(seeds))
        yield Trial(name, [_train_and_score(each, games, held_out) for each in seeded])


def ablation_table(found: Sequence[Trial]) -> ResultTable:
    """Format the ablations as a table, each against the first."""

    def shown(values: Sequence[float]) -> str:
        return f"{fmean(values):.3f}" + (f" ± {stdev(values) / len(values) ** 0.5:.3f}" if len(values) > 1 else "")

    rows = ((each.without, shown(each.scores), f"{fmean(each.scores) - fmean(found[0].scores):+.3f}") for each in found)
    return ResultTable(("switched off", "score ± standard error", "change"), tuple(rows))


def _train_and_score(settings: AgentSettings, games: Envs, held_out: Envs) -> float:
    from training.state import set_up

    set_up(settings)
    loop = TrainLoop(settings, Agent(settings), games)
    while loop.steps < settings.learning.steps:
        loop.step()
    player = loop.agent.player
    kinds = ([game for some in levels.values() for game in some] for levels in held_out.values())
    return fmean(fmean(player.play(game, training=False).score for game in some) for some in kinds)
