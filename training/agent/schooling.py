"""A step of training: play some episodes, score their groups, and learn from them and from replayed ones."""

import random
from collections import defaultdict
from statistics import fmean
from typing import Any

import msgspec

from training.agent.assembly import Agent
from training.agent.games.arcade import Arcade
from training.agent.replay import Replay
from training.agent.scoring.credit import Credit
from training.agent.scoring.vrcli import CachedScorer
from training.agent.settings import AgentSettings
from training.agent.tasks import Tasks
from training.agent.turns import Episode, Turn


class School:
    def __init__(self, settings: AgentSettings, agent: Agent, games: Arcade) -> None:
        self._settings, self.agent, self.steps = settings, agent, 0
        self.tasks, self.credit = Tasks(games, settings), Credit(settings, agent.scorer)
        self.replay = Replay(settings.learning.buffer_size)

    def step(self) -> tuple[list[Episode], dict[str, float]]:
        learning, player, episodes = self._settings.learning, self.agent.player, []
        player.selector.share_done = share_done = self.steps / learning.steps
        for _ in range(learning.episodes):
            episodes.append(player.play(self.tasks.next_game(), training=True))
            with player.timings.of("score"):
                self.credit.assign(episodes[-1])
            self.tasks.record(episodes[-1])
        turns = [turn for episode in episodes for turn in episode.turns]
        player.selector.adapt(turns)

        fresh = [turn for turn in turns if turn.teaches]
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
        figures = {name: fmean(values) for name, values in found.items()} | {"groups_trained": len(batch)}
        return episodes, figures | self._figures(episodes, turns) | player.timings.taken()

    def state(self) -> dict[str, Any]:
        selector = self.agent.player.selector
        return {
            "steps": self.steps,
            "learner": self.agent.learner.state(),
            "tasks": self.tasks.state(),
            "credit": msgspec.json.encode(self.credit.state()).decode(),
            "replay": msgspec.json.encode(self.replay.turns).decode(),
            "selector": (selector.threshold, list(selector.evidence)),
        }

    def restore(self, state: dict[str, Any]) -> None:
        selector, self.steps = self.agent.player.selector, state["steps"]
        self.agent.learner.restore(state["learner"])
        self.tasks.restore(state["tasks"])
        self.credit.restore(msgspec.json.decode(state["credit"]))
        self.replay.turns = msgspec.json.decode(state["replay"], type=list[Turn])
        selector.threshold, evidence = state["selector"]
        selector.evidence += evidence

    def _figures(self, episodes: list[Episode], turns: list[Turn]) -> dict[str, float]:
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
        figures = {name: fmean(values) for name, values in series.items() if values}
        if isinstance(scorer, CachedScorer) and scorer.asked:
            figures["cache_hits"] = 1 - scorer.computed / scorer.asked
        levels = {f"level/{kind}": level for kind, level in self.tasks.levels.items()}
        return figures | levels | {"temperature": selector.temperature, "entropy_threshold": selector.threshold}
