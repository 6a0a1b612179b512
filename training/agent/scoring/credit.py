"""Gives every alternative of a finished episode its score."""

import zlib
from collections import Counter, defaultdict
from statistics import fmean
from typing import Any

from training.agent.games.interface import Game
from training.agent.prompts import described
from training.agent.scoring.vrcli import Scorer, improvements, vrcli_reward
from training.agent.settings import AgentSettings
from training.agent.turns import Episode, Turn

_BASELINE_RATE = 0.08
# Only enough to rank the untried among themselves.
_CONFIDENCE_WEIGHT = 0.001
_BUCKETS = 2**20


def _bucket(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode()) % _BUCKETS


class Credit:
    """The executed command, and each duplicate of it, scores its prediction, its form and its discounted return.

    An untried one scores its form and the return that was expected, so it wins only where the tried one disappointed.
    Only the game's reward is discounted back: the others are paid at every turn, and would pay for stalling.
    """

    def __init__(self, settings: AgentSettings, scorer: Scorer) -> None:
        self._rewards, self._curious, self._scorer = settings.rewards, settings.improvements.curiosity, scorer
        self._expected: defaultdict[int, float] = defaultdict(float)
        self._sights: Counter[int] = Counter()

    def assign(self, episode: Episode) -> None:
        later, seen = 0.0, set()
        for turn in reversed(episode.turns):
            turn.discounted = later = turn.reward + self._rewards.discount * later
        for turn in episode.turns:
            # Novelty is of what the game showed. The agent's own error of prediction would pay it for being wrong.
            if self._curious and (sight := _bucket(episode.game.family, turn.outcome)) not in seen:
                seen.add(sight)
                self._sights[sight] += 1
                turn.curiosity = self._rewards.curiosity / self._sights[sight] ** 0.5
            self._score(episode.game, turn)

    def state(self) -> Any:
        return list(self._expected.items()), list(self._sights.items())

    def restore(self, state: Any) -> None:
        self._expected, self._sights = defaultdict(float, state[0]), Counter(dict(state[1]))

    def _score(self, game: Game, turn: Turn) -> None:
        if turn.chosen is None:
            return
        rewards, tried = self._rewards, [each for each in turn.alternatives if each.executed]
        predictions = list(dict.fromkeys(each.reply.expected_outcome for each in tried if each.reply))
        gains = improvements(self._scorer, described(turn.situation), turn.command, predictions, turn.outcome)
        for each in tried:
            assert each.reply is not None
            each.vrcli = vrcli_reward(gains[predictions.index(each.reply.expected_outcome)], rewards.continuous)
        earned = rewards.game * turn.discounted + turn.curiosity
        expected = self._expect(game, turn, earned)
        turn.surprise = earned - expected
        # What an untried one would have predicted is unknown. Giving it less would favour predictable commands.
        typical = fmean(each.vrcli or 0.0 for each in tried)
        for each in turn.alternatives:
            if each.executed:
                each.score = rewards.format + rewards.vrcli * (each.vrcli or 0.0) + earned
            elif each.reply is not None:
                guess = min(expected, earned) if turn.reward > 0 else expected
                each.score = (
                    rewards.format + rewards.vrcli * typical + guess - _CONFIDENCE_WEIGHT * (1 - each.confidence)
                )

    def _expect(self, game: Game, turn: Turn, earned: float) -> float:
        """A sum of running estimates, from the coarse to the exact state, which then learn from what was earned."""
        view = turn.situation.view
        keys = [
            _bucket(game.kind, game.level, view.score),
            _bucket(game.kind, game.level, len(turn.situation.moves)),
            _bucket(view.goal.partition("\n")[0], view.scene.partition("\n")[0]),
            _bucket(game.name, view.scene, view.inventory, view.score),
        ]
        expected = sum(self._expected[key] for key in keys)
        for key in keys:
            self._expected[key] += _BASELINE_RATE * (earned - expected)
        return max(0.0, expected)
