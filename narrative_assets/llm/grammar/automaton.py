"""An automaton over bytes with a memory, which its rules can test and change.

A JSON Schema or a context-free grammar cannot say that a name must have been declared. Here an `Action` can. The
automaton is nondeterministic, and its states are built as they are reached.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias


@dataclass(frozen=True, eq=False)
class Byte:
    """One of these bytes. One that is `kept` joins the word, which must then pass `check` with the memory."""

    values: bytes
    kept: bool = False
    check: Callable[[Any, bytes], bool] | None = None


@dataclass(frozen=True, eq=False)
class Action:
    """Gives a new memory from the old one and the word, which it uses up. One that `refuses` may give None."""

    run: Callable[[Any, bytes], Any]
    refuses: bool = True


class Either:
    """Any one of the rules."""

    def __init__(self, *rules: "Rule") -> None:
        self.rules = rules


class Repeated:
    """The sequence, any number of times. It must take at least one byte."""

    def __init__(self, *sequence: "Rule") -> None:
        self.sequence = sequence


# A string stands for itself, and a tuple for a sequence.
Rule: TypeAlias = "str | Byte | Action | Either | Repeated | tuple[Rule, ...]"

_LITERALS = [Byte(bytes([value])) for value in range(256)]


def optional(*sequence: Rule) -> Rule:
    """The sequence, or nothing."""
    return Either((), sequence)


def separated(item: Rule, separator: Rule) -> Rule:
    """One item or more, with the separator between them."""
    return item, Repeated(separator, item)


class Move(NamedTuple):
    """A way to take a byte: the actions before it, its rule, and the state after it."""

    actions: tuple[Action, ...]
    byte: Byte
    to: "State"

    @property
    def can_fail(self) -> bool:
        """Whether the memory decides if the move can be made."""
        return self.byte.check is not None or any(action.refuses for action in self.actions)


class State:
    """What is still to be matched: a rule, and the state after it. The state without a rule is the end."""

    def __init__(self, rule: Byte | Action | Either | Repeated | None = None, rest: "State | None" = None) -> None:
        self.rule, self._rest = rule, rest or self
        self._earlier: dict[object, State] = {}

    def preceded_by(self, rule: Rule) -> "State":
        """Give the state that matches the rule and goes on as this one. It is always the same object."""
        if isinstance(rule, str | tuple):
            state = self
            for part in reversed([_LITERALS[value] for value in rule.encode()] if isinstance(rule, str) else rule):
                state = state.preceded_by(part)
            return state
        return self._earlier.get(rule) or self._earlier.setdefault(rule, State(rule, self))

    @cached_property
    def moves(self) -> dict[int, list[Move]]:
        """The moves for each byte that may come next."""
        moves: dict[int, list[Move]] = {}
        for move in dict.fromkeys(self._moves(())):
            for value in move.byte.values:
                moves.setdefault(value, []).append(move)
        return moves

    @cached_property
    def loops(self) -> frozenset[int]:
        """The bytes that lead back to this state, whatever the memory holds."""
        moves = self.moves.items()
        return frozenset(value for value, ways in moves if any(way.to is self and not way.can_fail for way in ways))

    def _moves(self, actions: tuple[Action, ...]) -> Iterator[Move]:
        rule, rest = self.rule, self._rest
        if isinstance(rule, Byte):
            yield Move(actions, rule, rest)
        elif isinstance(rule, Action):
            yield from rest._moves((*actions, rule))
        elif isinstance(rule, Either):
            for each in rule.rules:
                yield from rest.preceded_by(each)._moves(actions)
        elif isinstance(rule, Repeated):
            yield from self.preceded_by(rule.sequence)._moves(actions)
            yield from rest._moves(actions)


# One reading of the text so far: its state, the word that is being kept, and its memory.
Reading: TypeAlias = tuple[State, bytes, Any]


def moved(move: Move, value: int, word: bytes, memory: Any) -> Reading | None:
    """Make a move with that byte, or give None if the memory forbids it."""
    actions, byte, to = move
    for action in actions:
        memory, word = action.run(memory, word), b""
        if memory is None:
            return None
    if byte.kept:
        word += _LITERALS[value].values
        if byte.check and not byte.check(memory, word):
            return None
    return to, word, memory


def advanced(readings: Iterable[Reading], text: bytes) -> list[Reading]:
    """Give the readings that are left after more text. There are none if the grammar does not allow it."""
    current = list(readings)
    for value in text:
        following = []
        for state, word, memory in current:
            for move in state.moves.get(value, ()):
                if reading := moved(move, value, word, memory):
                    following.append(reading)
        current = following if len(following) < 2 else list(dict.fromkeys(following))
    return current


def is_complete(readings: Iterable[Reading]) -> bool:
    """Say whether some reading has come to the grammar's end."""
    return any(state.rule is None for state, _, _ in readings)
