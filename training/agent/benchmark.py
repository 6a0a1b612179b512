"""Plays policies through the same held-out games, and sets their results side by side."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from narrative_assets.engine.outcomes import wilson_interval
from narrative_assets.evaluation.metrics import bootstrap_interval
from narrative_assets.parallel import Progress, silently
from training.agent.games.arcade import Arcade
from training.agent.games.interface import Game
from training.agent.playing import Player
from training.agent.records import Records
from training.runs import ResultTable


class Standing(NamedTuple):
    """`won` is the mean over worlds of the share of their goals reached. A TextWorld game is a world with one goal.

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


def suites(games: Arcade) -> dict[str, list[Game]]:
    """Each level of a challenge, and all storyworlds together."""
    found: defaultdict[str, list[Game]] = defaultdict(list)
    for kind, levels in games.items():
        for level, some in levels.items():
            found[kind if kind == "storyworld" else f"{kind} {level}"] += some
    return found


def standings(
    players: Mapping[str, Player], games: Arcade, records: Records | None = None, progress: Progress = silently
) -> list[Standing]:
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
                if records is not None:
                    records.add(episode, f"{policy}/{game.name}", policy)
                progress(done := done + 1, total)
            won, scores = ([fmean(each[column] for each in own) for own in results.values()] for column in (0, 1))
            gains = [own - other for own, other in zip(won, baseline, strict=True)] if baseline else None
            interval = wilson_interval(sum(won), len(won)) if len(won) == len(some) else bootstrap_interval(won)
            over = (fmean(gains), *bootstrap_interval(gains)) if gains else None
            found.append(
                Standing(suite, len(some), policy, fmean(won), *interval, fmean(scores), over, fmean(fallbacks or [0]))
            )
            baseline = won if policy == "random" else baseline
    return found


def sheet(found: Sequence[Standing]) -> ResultTable:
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
