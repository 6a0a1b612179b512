"""A game of two doors, and a policy that says what it is told to."""

from msgspec.structs import replace

from training.agent.games.interface import View
from training.agent.settings import PRESETS
from training.agent.turns import Action, Alternative, format_action
from training.settings import assignment, merged, resolve


def settings(*changes):
    return resolve(PRESETS, "smoke", None, merged(map(assignment, changes)))


def says(command, expected="Something happens.", entropies=(0.5,)):
    return Alternative.of(format_action(Action("Hm.", "A note.", command, expected)), entropies)


class Corridor:
    """`go on` three times wins, `jump` loses, and `look` does nothing."""

    def __init__(self, kind="storyworld", level="easy"):
        self.kind, self.level, self.name, self.family = kind, level, f"{kind}/{level}", kind

    def reset(self):
        self.view = View("Get out.", "Room 0", "", "", ("go on", "jump", "look"))
        return self.view

    def step(self, command):
        room = int(self.view.scene[-1]) + (command == "go on")
        outcome = {"go on": f"A door opens on room {room}.", "jump": "You fall."}.get(command, "Bare walls.")
        won = room == 3
        self.view = replace(
            self.view, scene=f"Room {room}", feedback=outcome, score=float(won), won=won, done=won or command == "jump"
        )
        return self.view


class Scripted:
    def __init__(self, *group):
        self.group = group

    def begin(self, game):
        pass

    def propose(self, situation, count):
        return [replace(each) for each in self.group]
