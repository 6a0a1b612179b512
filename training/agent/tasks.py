"""Which game comes next: a kind, weighted toward those that are lost, and a level that keeps up with the agent."""

import random
from statistics import fmean
from typing import Any

from training.agent.games.arcade import Arcade
from training.agent.games.interface import Game
from training.agent.settings import AgentSettings
from training.agent.turns import Episode

_RECENT = 10
_RAISE_ABOVE, _LOWER_BELOW = 0.75, 0.1


class Tasks:
    def __init__(self, games: Arcade, settings: AgentSettings) -> None:
        self._games, self._base, self._improvements = games, settings.games.weights, settings.improvements
        self.levels = dict.fromkeys(games, 0)
        self._wins: dict[str, list[bool]] = {kind: [] for kind in games}
        self._scores_at_level: dict[str, list[float]] = {kind: [] for kind in games}

    @property
    def weights(self) -> dict[str, float]:
        """A kind that is always lost is played twice as often as it would be if it were always won."""
        if not self._improvements.multi_task_weights:
            return self._base
        return {kind: base * (2 - fmean(self._wins[kind] or [0])) for kind, base in self._base.items()}

    def next_game(self) -> Game:
        """Half the time the highest level that is open, and otherwise any that is."""
        [kind] = random.choices(list(self.weights), list(self.weights.values()))
        levels = list(self._games[kind].values())
        if self._improvements.curriculum:
            levels = levels[: self.levels[kind] + 1]
            levels += levels[-1:] * (len(levels) - 1)
        return random.choice(random.choice(levels))

    def record(self, episode: Episode) -> None:
        kind, names = episode.game.kind, list(self._games[episode.game.kind])
        self._wins[kind] = [*self._wins[kind], episode.won][-_RECENT:]
        if episode.game.level != names[self.levels[kind]]:
            return
        scores = self._scores_at_level[kind] = [*self._scores_at_level[kind], episode.score][-_RECENT:]
        move = (fmean(scores) > _RAISE_ABOVE) - (fmean(scores) < _LOWER_BELOW)
        if len(scores) == _RECENT and move and 0 <= self.levels[kind] + move < len(names):
            self.levels[kind] += move
            scores.clear()

    def state(self) -> Any:
        return self.levels, self._wins, self._scores_at_level

    def restore(self, state: Any) -> None:
        self.levels, self._wins, self._scores_at_level = state
