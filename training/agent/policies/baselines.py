"""The floor and the ceiling."""

import random

from training.agent.games.interface import Game
from training.agent.replies import Reply, written
from training.agent.turns import Alternative, Situation


class RandomPolicy:
    def begin(self, game: Game) -> None: ...

    def propose(self, situation: Situation, count: int) -> list[Alternative]:
        return [_saying("Any will do.", random.choice(situation.view.commands))]


class Oracle:
    """It follows the game's walkthrough, which for a storyworld is the ending's witness."""

    def begin(self, game: Game) -> None:
        self._commands = game.walkthrough()

    def propose(self, situation: Situation, count: int) -> list[Alternative]:
        return [_saying("The walkthrough says so.", command) for command in self._commands[len(situation.moves) :][:1]]


def _saying(thought: str, command: str) -> Alternative:
    return Alternative.of(written(Reply(thought, command, command, "Something happens.")), [0.0])
