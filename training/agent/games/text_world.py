"""A TextWorld game in its Z-machine."""

import re
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from training.agent.games.interface import IMPOSSIBLE, View

# The prompt with the status line, and what follows the last move.
_CLUTTER = re.compile(r"\n>.*|\*\*\* The End.*|You scored \d+ out of.*", re.DOTALL)
_MOST_REMEMBERED = 2000


class TextWorldGame:
    """A move takes the interpreter some 15 ms and always has the same result, so each line of play is run once."""

    def __init__(self, path: Path, kind: str, level: str) -> None:
        self.name = self.family = f"{kind}/{level}/{path.parent.name}"
        self.kind, self.level, self._path = kind, level, path
        self._seen: dict[tuple[str, ...], View] = {}
        self._moves: tuple[str, ...] = ()

    def reset(self) -> View:
        self._moves = ()
        if len(self._seen) > _MOST_REMEMBERED:
            self._seen.clear()
        return self._view()

    def step(self, command: str) -> View:
        # Only possible commands reach the interpreter, which would take `save` or `script` as leave to write files.
        if (known := self._view().matching(command)) is None:
            return replace(self._view(), feedback=IMPOSSIBLE)
        self._moves += (known,)
        return self._view()

    def walkthrough(self) -> tuple[str, ...]:
        interpreter = _interpreter(self._path)
        commands = interpreter.after(())["extra.walkthrough"]
        self.reset()
        taken: list[str] = []
        for command in commands:
            # Its walkthroughs have `take knife` where the possible command is `take knife from table`, and the reverse.
            possible = self._view().commands
            alike = [each for each in possible if each.split(" from ")[0] == command.split(" from ")[0]]
            taken += [command] if command in possible else alike[:1]
            if alike:
                self.step(taken[-1])
        return tuple(taken)

    def _view(self) -> View:
        if self._moves not in self._seen:
            state = _interpreter(self._path).after(self._moves)
            done = bool(state["won"] or state["lost"])
            self._seen[self._moves] = View(
                _tidy(state["objective"]),
                _tidy(state["description"]),
                _tidy(state["inventory"]),
                _tidy(state["feedback"]) if self._moves else "",
                () if done else tuple(state["admissible_commands"]),
                max(0.0, state["score"] / state["max_score"]),
                done,
                bool(state["won"]),
            )
        return self._seen[self._moves]


class _Interpreter:
    def __init__(self, path: Path) -> None:
        import textworld

        facts = ("admissible_commands", "description", "inventory", "objective", "won", "lost", "score", "max_score")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Game .* is not fully supported")
            self._game = textworld.start(
                str(path), textworld.EnvInfos(**dict.fromkeys(facts, True), extras=["walkthrough"])
            )
        self._moves: tuple[str, ...] = ()
        self._state = self._game.reset()

    def after(self, moves: tuple[str, ...]) -> Any:
        if moves[: len(self._moves)] != self._moves:
            self._state, self._moves = self._game.reset(), ()
        for move in moves[len(self._moves) :]:
            self._state = self._game.step(move)[0]
        self._moves = moves
        return self._state


_interpreter = lru_cache(maxsize=128)(_Interpreter)


def _tidy(text: str | None) -> str:
    return "\n".join(filter(None, map(str.strip, _CLUTTER.sub("", text or "").splitlines())))
