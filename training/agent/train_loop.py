"""A step of training: sample games, play them, score their groups, and learn from them and from replayed ones."""

import random
from collections import defaultdict
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from training.agent.factory import Agent
from training.agent.games.envs import Envs
from training.agent.games.interface import Game
from training.agent.scoring.credit import CreditAssigner
from training.agent.scoring.vrcli import CachedScorer
from training.agent.settings import AgentSettings
from training.agent.turns import Episode, Turn

_ALPHA, _FIRST_BETA = 0.6, 0.4
_RECENT = 10
_RAISE_ABOVE, _LOWER_BELOW = 0.75, 0.1


class ReplayBuffer:
    """Prioritized replay (Schaul and others, 2016). The oldest leave first, or a novice's surprises would stay."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.turns: list[Turn] = []

    def add(self, turns: list[Turn]) -> None:
        """Add scored groups."""
        self.turns = (self.turns + turns)[-self._size :]

    def draw(self, count: int, share_done: float) -> tuple[list[Turn], list[float]]:
        """Sample groups by their surprise, with importance weights that undo that wholly by the run's end."""
        if not (self.turns and count):
            return [], []
        priorities = (np.abs([turn.surprise for turn in self.turns]) + 1e-3) ** _ALPHA
        probs = priorities / priorities.sum()
        # Not numpy's generator: importing TextWorld draws from that, which a resumed run does at another moment.
        rows = random.choices(range(len(probs)), probs.tolist(), k=count)
        weights = (len(probs) * probs[rows]) ** -(_FIRST_BETA + (1 - _FIRST_BETA) * share_done)
        return [self.turns[row] for row in rows], (weights / weights.mean()).tolist()


class TaskSampler:
    """Samples games by kind and level, from the agent's recent results."""

    def __init__(self, games: Envs, settings: AgentSettings) -> None:
        self._games, self._base, self._improvements = games, settings.games.weights, settings.improvements
        self.levels = dict.fromkeys(games, 0)
        self._wins: dict[str, list[bool]] = {kind: [] for kind in games}
        self._scores_at_level: dict[str, list[float]] = {kind: [] for kind in games}

    @property
    def weights(self) -> dict[str, float]:
        """Each kind's weight. One that is always lost has twice what it would have if it were always won."""
        if not self._improvements.multi_task_weights:
            return self._base
        return {kind: base * (2 - fmean(self._wins[kind] or [0])) for kind, base in self._base.items()}

    def next_game(self) -> Game:
        """Sample a game: half the time of the highest level that is open, and otherwise of any that is."""
        [kind] = random.choices(list(self.weights), list(self.weights.values()))
        levels = list(self._games[kind].values())
        if self._improvements.curriculum:
            levels = levels[: self.levels[kind] + 1]
            levels += levels[-1:] * (len(levels) - 1)
        return random.choice(random.choice(levels))

    def record(self, episode: Episode) -> None:
        """Record a result, and raise or lower that kind's level if its recent scores call for it."""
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
        """Return the levels and the recent results, for a checkpoint."""
        return self.levels, self._wins, self._scores_at_level

    def restore(self, state: Any) -> None:
        """Resume from what `state` returned."""
        self.levels, self._wins, self._scores_at_level = state


class TrainLoop:
    """The agent's training loop, with its curriculum, its credit assignment and its replay buffer."""

    def __init__(self, settings: AgentSettings, agent: Agent, games: Envs) -> None:
        self._settings, self.agent, self.steps = settings, agent, 0
        self.tasks, self.credit = TaskSampler(games, settings), CreditAssigner(settings, agent.scorer)
        self.replay = ReplayBuffer(settings.learning.buffer_size)

    def step(self) -> tuple[list[Episode], dict[str, float]]:
        """Play and score some episodes, update the policy, and return the episodes and the step's metrics."""
        learning, player, episodes = self._settings.learning, self.agent.player, []
        player.selector.share_done = share_done = self.steps / learning.steps
        for _ in range(learning.episodes):
            episodes.append(player.play(self.tasks.next_game(), training=True))
            with player.timings.of("score"):
                self.credit.assign(episodes[-1])
            self.tasks.record(episodes[-1])
        turns = [turn for episode in episodes for turn in episode.turns]
        player.selector.adapt(turns)

        fresh = [turn for turn in turns if turn.has_gradient]
        replayed, weights = self.replay.draw(learning.replayed, share_done)
        batch = [*((turn, 1.0) for turn in fresh), *zip(replayed, weights, strict=True)]
        random.shuffle(batch)
        found, updates = defaultdict(list), -(-len(batch) // learning.batch_size)
        for first in range(updates):
            with player.timings.of("update"):
                groups, importance = zip(*batch[first::updates], strict=True)
                for name, value in self.agent.learner.update(groups, importance, pace=1 - share_done).items():
                    found[name].append(value)
        if self._settings.improvements.replay:
            self.replay.add(fresh)
        self.steps += 1
        metrics = {name: fmean(values) for name, values in found.items()} | {"groups_trained": len(batch)}
        return episodes, metrics | self._metrics(episodes, turns) | player.timings.taken()

    def state(self) -> dict[str, Any]:
        """Return all that resuming needs but the weights and the memory."""
        selector = self.agent.player.selector
        return {
            "steps": self.steps,
            "learner": self.agent.learner.optimizer.state_dict(),
            "tasks": self.tasks.state(),
            "credit": msgspec.json.encode(self.credit.state()).decode(),
            "replay": msgspec.json.encode(self.replay.turns).decode(),
            "selector": (selector.threshold, list(selector.evidence)),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Resume from what `state` returned."""
        selector, self.steps = self.agent.player.selector, state["steps"]
        self.agent.learner.optimizer.load_state_dict(state["learner"])
        self.tasks.restore(state["tasks"])
        self.credit.restore(msgspec.json.decode(state["credit"]))
        self.replay.turns = msgspec.json.decode(state["replay"], type=list[Turn])
        selector.threshold, evidence = state["selector"]
        selector.evidence += evidence

    def _metrics(self, episodes: list[Episode], turns: list[Turn]) -> dict[str, float]:
        selector, scorer = self.agent.player.selector, self.agent.scorer
        alternatives = [each for turn in turns for each in turn.alternatives]
        series: dict[str, list[float]] = {
            **{f"won/{kind}": [each.won for each in episodes if each.game.kind == kind] for kind in self.tasks.levels},
            "score": [episode.score for episode in episodes],
            "turns": [len(episode.turns) for episode in episodes],
            "fallbacks": [turn.chosen is None for turn in turns],
            "well_formed": [each.reply is not None for each in alternatives],
            "confidence": [each.confidence for each in alternatives],
            "vrcli": [each.vrcli for each in alternatives if each.vrcli is not None],
            "curiosity": [turn.curiosity for turn in turns],
        }
        metrics = {name: fmean(values) for name, values in series.items() if values}
        if isinstance(scorer, CachedScorer) and scorer.asked:
            metrics["cache_hits"] = 1 - scorer.computed / scorer.asked
        levels = {f"level/{kind}": level for kind, level in self.tasks.levels.items()}
        return metrics | levels | {"temperature": selector.temperature, "entropy_threshold": selector.threshold}
