"""An episode as a conversation, in which a chat model answers each turn with the number of an option."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from narrative_assets.evaluation.play.env import StoryEnv
from narrative_assets.evaluation.play.view import turn_text
from narrative_assets.evaluation.tasks.task import without_markup
from narrative_assets.evaluation.transcripts import one_line
from narrative_assets.storyworld.model import World

MAX_TURNS = 100
# A play is lost after this many replies in a row that name no open option.
TRIES = 3
_INTRODUCTION = "You play an interactive story, one choice at a time. Steer it towards your goal."
_INSTRUCTION = "End your reply with “Answer:” and the number of one option, from 1 to {}."
_UNREAD = "That names no option."
_NUMBER = r"[(\[{#]*([0-9]{1,4})(?!\w|\.[0-9])(?![)\]}]*\s*(?:/|,|or|and|to)\s*\(?[0-9])"
_STATED = re.compile(rf"(?i:\banswer\b(?: is| would be)?[\s:=-]*(?:option |choice |number )?){_NUMBER}")
_LEADING = re.compile(rf"(?im)^\s*(?:option |choice )?{_NUMBER}(?:[.:)\]}}]|[ \t]*$)")
_CHOSEN = re.compile(rf"(?i:\bI(?: will| would|['’]ll|['’]d)? (?:choose|pick|take) (?:option |choice )?){_NUMBER}")


class Move(NamedTuple):
    """An option that was taken, and what it cost."""

    option: str
    regret: float
    odds_regret: float
    exact: bool


class ChatPlay:
    """One episode. Send `message` to the model and give its reply to `answer`, until `message` is None."""

    def __init__(self, world: World, goal: str) -> None:
        self._env = env = StoryEnv(world, goal, max_turns=MAX_TURNS)
        self._misses = 0
        self.info: dict[str, Any] = env.reset()[1]
        self.moves: list[Move] = []
        self.unreadable = 0
        self.message: str | None = f"{_INTRODUCTION}\n\nGoal: {one_line(env.goal_text)}\n\n{self._turn()}"

    @property
    def gave_up(self) -> bool:
        """Whether the play ended because its replies named no option."""
        return self._misses == TRIES

    def answer(self, reply: str) -> None:
        """Make the move that a reply names, or ask again if it names none."""
        options = self._env.view.options
        if (action := parse_move(options, reply)) is None:
            self._misses, self.unreadable = self._misses + 1, self.unreadable + 1
            self.message = None if self.gave_up else f"{_UNREAD} {_INSTRUCTION.format(len(options))}"
            return
        option, self._misses = self.info["options"][action], 0
        _, _, terminated, truncated, self.info = self._env.step(action)
        self.moves.append(Move(option, self.info["regret"], self.info["odds_regret"], self.info["regret_exact"]))
        self.message = None if terminated or truncated else self._turn()

    def _turn(self) -> str:
        view = self._env.view
        return f"{turn_text(view, 1)}\n\n{_INSTRUCTION.format(len(view.options))}"


def parse_move(options: Sequence[str], reply: str) -> int | None:
    """Find the index of the option that a reply takes, or None if it takes none or several.

    The last "Answer: 2" counts, then the last "I choose 2", then a number that begins a line, then a quoted option.
    """
    text = without_markup(reply)
    found = {int(number) - 1 for number in (_STATED.findall(text) or _CHOSEN.findall(text))[-1:]}
    found = found or {int(number) - 1 for number in _LEADING.findall(text)}
    found = found or {
        n for n, option in enumerate(options) if _words(option).strip() and _words(option) in _words(text)
    }
    return min(found) if len(found) == 1 and 0 <= min(found) < len(options) else None


def _words(text: str) -> str:
    return " {} ".format(" ".join(re.findall(r"[^\W_]+", text.casefold())))
