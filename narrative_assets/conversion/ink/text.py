"""Writes prose so that ink reads all of it as text."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby

from narrative_assets.storyworld.scripts import Op, Operation, Script, Text, walk

_NEWLINE = re.compile(r"\r\n?")
# Comments are removed before escapes are read, so in a pair it is the second character that is escaped.
_SYNTAX = re.compile(r"[\\{}|#\[\]\n]|(?<=/)[/*]|(?<=[-<])>|(?<=<)-")
_LINE_START = re.compile(r"[-*+=~]|TODO|VAR|CONST|LIST|INCLUDE|EXTERNAL")
# inkjs takes ", 1.0" for a number even inside a string of a compiled story, which it then cannot load.
_LIKE_A_NUMBER = re.compile(r",(?=[\s\ufeff]*[0-9]+\.0)")
_UNEVEN_SPACE = re.compile(r"^[ \t]+\S|\S(?:[ \t]{2,}|\t)\S", re.MULTILINE)
_NOTHING = '{""}'
_WORD_JOINER = "\u2060"

Condition = Callable[[Script], str]


def passage(script: Script, condition: Condition) -> list[str]:
    """Write a passage as lines of ink. `condition` writes the test of a part that varies."""
    lines = [""]
    for part in _parts(script):
        if isinstance(part, str):
            first, *rest = map(_escaped, part.split("\n"))
            lines[-1] += first
            lines += rest
        else:
            lines[-1] += _alternatives(part.operands, condition)
    lines = [_guarded(line.strip(" \t")) for line in lines]
    return lines if any(lines) else []


def choice(script: Script, condition: Condition) -> str:
    """Write the text of a choice, in the brackets that keep ink from repeating it."""
    return f"[{_inline(script, condition).strip(' ') or _NOTHING}]"


def tag(key: str, value: str) -> str:
    """Write a tag. It can hold neither a line break nor logic, so a word joiner follows a comma that inkjs misreads."""
    return f"# {key}: " + _escaped(_LIKE_A_NUMBER.sub("," + _WORD_JOINER, " ".join(value.split())))


def comment(text: str) -> list[str]:
    """Write a text as lines of comment."""
    return [f"// {line}".rstrip() for line in text.strip().splitlines()]


def loses_spacing(script: Script) -> bool:
    """Say whether a passage has indents, tabs or runs of spaces, which ink prints as one space or none."""
    if isinstance(script, Text):
        return _UNEVEN_SPACE.search(script.value) is not None
    # A part of a text may well begin with a space, which follows the part before it.
    return any(_UNEVEN_SPACE.search(node.value.lstrip(" ")) for node in walk(script) if isinstance(node, Text))


def changes_in_a_tag(text: str) -> bool:
    """Say whether a tag cannot hold this text as it is."""
    return _LIKE_A_NUMBER.search(text) is not None or text.strip() != " ".join(text.split())


def _parts(script: Script) -> Iterator[str | Operation]:
    """Runs of fixed text and If Then nodes. Neighbouring texts are joined, since syntax can form where they meet."""
    for fixed, run in groupby(_leaves(script), lambda leaf: isinstance(leaf, str)):
        if fixed:
            yield _NEWLINE.sub("\n", "".join(map(str, run)))
        else:
            yield from run


def _leaves(script: Script) -> Iterator[str | Operation]:
    if isinstance(script, Text):
        yield script.value
        return
    assert isinstance(script, Operation)
    if script.op == Op.IF and len(script.operands) > 1:
        yield script
    else:
        for operand in script.operands:
            yield from _leaves(operand)


def _inline(script: Script, condition: Condition) -> str:
    parts = (_escaped(p) if isinstance(p, str) else _alternatives(p.operands, condition) for p in _parts(script))
    return re.sub(r"^([ \t]*)~", r"\1\\~", "".join(parts))


def _alternatives(operands: tuple[Script, ...], condition: Condition) -> str:
    test, then, *rest = operands
    otherwise = _inline(Operation(Op.IF, tuple(rest)), condition)
    return f"{{{condition(test)}:{_inline(then, condition) or _NOTHING}{'|' if otherwise else ''}{otherwise}}}"


def _escaped(text: str) -> str:
    return _LIKE_A_NUMBER.sub("," + _NOTHING, _SYNTAX.sub(r"\\\g<0>", text))


def _guarded(line: str) -> str:
    if line.startswith("return"):
        # The compiler warns of a missing ~ here, even after a backslash.
        return _NOTHING + line
    return "\\" + line if _LINE_START.match(line) else line
