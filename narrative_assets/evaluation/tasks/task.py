"""A task, the prompt that asks it, and the scorer of a reply."""

import re
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.llm.types import Messages, turn, without_thoughts

Difficulty: TypeAlias = Literal["easy", "medium", "hard"]

_INTRODUCTION = "Here is one play of an interactive story, as far as it has gone. “You” is the player."
_INSTRUCTION = "End your reply with “Answer:” and the letter of your answer."
_MARKUP = re.compile(r"[*_`$\"“”]|\\(?:boxed|text(?:bf)?|math(?:bf|rm)|[()\[\]])|</?answer>")
# One letter or number in single quotes, which elsewhere are apostrophes.
_QUOTED = re.compile(r"(?<!\w)['‘]([A-Za-z]|[0-9]+)['’](?!\w)")
# A letter that stands alone, and is not the first of two, as in "A or B".
_LETTER = r"[(\[{]*([A-Za-z])(?![\w'’])(?![)\]}]*\s*(?:/|,|or|and)\s*\(?[A-H]\b)"
_CUE = r"answer(?: is| would be|\s*[:：=-])|(?:correct|right|best) (?:option|choice) is|I (?:choose|pick)"
_STATED = re.compile(rf"(?i:\b(?:{_CUE})[\s:]*(?:option |choice )?)(?![aI] [a-z]){_LETTER}")
_LEADING = re.compile(rf"(?i:option |choice |answer )?{_LETTER}(?:[.:)\]}}]|\s*\Z)")


class Task(Struct, frozen=True):
    """A play so far, a question about it, and the letter of the right choice.

    The tasks of one `group` have the same question, choices and last scene, and each choice is right in one of them.
    `play` has the ids of the options taken, and `refs` says for each choice what it stands for in the world.
    """

    task_id: str
    group: str
    world_id: str
    split: str | None
    kind: str
    difficulty: Difficulty
    story: str
    question: str
    choices: tuple[str, ...]
    answer: str
    play: tuple[str, ...]
    refs: tuple[tuple[str, ...], ...]
    scorer: Literal["multiple_choice"] = "multiple_choice"

    @property
    def letters(self) -> tuple[str, ...]:
        """The letters of the choices, in order."""
        return tuple(ascii_uppercase[: len(self.choices)])


def task_from_row(row: Mapping[str, Any]) -> Task:
    """Read one row of an export of tasks."""
    try:
        task = msgspec.convert(row, Task)
    except msgspec.ValidationError as error:
        raise NarrativeError(f"That is not a row of `narrative export tasks`: {error}.") from error
    if task.answer not in task.letters:
        raise NarrativeError(f"The answer of task {task.task_id!r} is not the letter of one of its choices.")
    return task


def messages(task: Task) -> Messages:
    """Write a task as a chat. It has no system message, which some models lack."""
    choices = "\n".join(f"{letter}. {choice}" for letter, choice in zip(task.letters, task.choices, strict=True))
    return [turn("user", "\n\n".join([_INTRODUCTION, task.story, f"Question: {task.question}", choices, _INSTRUCTION]))]


def parse_answer(task: Task, reply: str) -> str | None:
    """Find the letter that a reply gives, or None if it gives none or hedges between two.

    The last "Answer: B" counts, then a letter that begins a line, then the only choice that the reply quotes whole.
    """
    text = without_markup(reply)
    quoted = {each: _plain(choice) for each, choice in zip(task.letters, task.choices, strict=True)}
    if stated := list(_STATED.finditer(text)):
        # The "A" of "Answer: A stranger knocks" may be the first word of choice B.
        rest = _plain(text[stated[-1].start(1) :])
        found = {letter for letter, choice in quoted.items() if rest.startswith(choice)} or {stated[-1][1].upper()}
    elif leading := [each for line in text.splitlines() if (each := _LEADING.match(line.strip()))]:
        found = {each[1].upper() for each in leading}
    else:
        found = {letter for letter, choice in quoted.items() if choice in _plain(text)}
    return found.pop() if len(found) == 1 and found <= set(task.letters) else None


def score(task: Task, reply: str) -> float:
    """Give 1 for a reply with the right answer, and 0 for any other."""
    return float(parse_answer(task, reply) == task.answer)


def without_markup(reply: str) -> str:
    """Drop a reply's reasoning, and the emphasis, quotes and boxes that models put round an answer."""
    return _QUOTED.sub(r"\1", _MARKUP.sub("", without_thoughts(reply))).strip()


def _plain(text: str) -> str:
    """Reduce a text to its words, each between spaces."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])
