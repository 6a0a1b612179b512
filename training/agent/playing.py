"""The RLPR loop for one episode: recall, propose a group, execute one of it, remember."""

from dataclasses import dataclass

from training.agent.games.interface import Game, View
from training.agent.memory import Memory
from training.agent.selection import Selector
from training.agent.settings import AgentSettings
from training.agent.timings import Timings
from training.agent.turns import Alternative, Episode, Policy, Situation, Turn


@dataclass
class Player:
    settings: AgentSettings
    policy: Policy
    memory: Memory
    selector: Selector
    timings: Timings

    def play(self, game: Game, training: bool) -> Episode:
        self.policy.begin(game)
        self.memory.begin()
        view, turns = game.reset(), list[Turn]()
        while not view.done and len(turns) < self.settings.games.max_turns:
            tried = tuple(turn.command for turn in turns if _same_state(turn.situation.view, view))
            with self.timings.of("recall"):
                situation = Situation(view, tuple(turn.command for turn in turns), tried, self.memory.recall(view))
            with self.timings.of("propose"):
                alternatives = self.policy.propose(situation, self.settings.learning.group_size)
            chosen = self.selector.choose(alternatives, training)
            command = _command(view, alternatives, chosen)
            with self.timings.of("game"):
                after = game.step(command)
            turns.append(Turn(situation, alternatives, chosen, command, after.feedback, after.score - view.score))
            self.memory.record(turns[-1], lasting=training)
            view = after
        return Episode(game, turns, view.score, view.won)


def _command(view: View, alternatives: list[Alternative], chosen: int | None) -> str:
    """That of the chosen alternative, whose duplicates it marks too. With none, one that is safe if any is."""
    if chosen is None:
        return view.matching("look") or view.commands[0]
    commands = [each.reply and (view.matching(each.reply.command) or each.reply.command) for each in alternatives]
    for each, command in zip(alternatives, commands, strict=True):
        each.executed = command == commands[chosen]
    return str(commands[chosen])


def _same_state(first: View, second: View) -> bool:
    return (first.scene, first.inventory, first.score) == (second.scene, second.inventory, second.score)
