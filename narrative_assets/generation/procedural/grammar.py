"""Templates: `[one|another]` offers alternatives, which may nest, and `{slot}` stands for a value."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

_TOKEN = re.compile(r"([\[\]|]|\{\w+\})")
# It begins with a plain set of characters, for which `re` scans several times as fast as for alternatives.
_SENTENCE_START = re.compile(r"[.?!](?: |(?<=\.)” )“?[a-z]")
_SMALL_WORDS = frozenset(["a", "an", "and", "as", "by", "for", "from", "in", "of", "on", "the", "to"])


class Slot(NamedTuple):
    """A named placeholder in a template."""

    name: str


Parts = list["str | Slot | list[Parts]"]


@cache
def parse(template: str) -> Parts:
    """Parse a template into text, slots and groups of alternatives. Raises ValueError if it is malformed."""
    groups: list[list[Parts]] = [[[]]]
    for token in filter(None, _TOKEN.split(template)):
        if token == "[":
            groups.append([[]])
        elif token in "|]" and len(groups) == 1:
            raise ValueError(f"{token!r} stands outside brackets in {template!r}")
        elif token == "|":
            groups[-1].append([])
        elif token == "]":
            alternatives = groups.pop()
            groups[-1][-1].append(alternatives)
        else:
            groups[-1][-1].append(Slot(token[1:-1]) if token[0] == "{" else token)
    if len(groups) > 1:
        raise ValueError(f"a bracket is left open in {template!r}")
    return groups[0][0]


def expand(parts: Parts, fill: Callable[[str], str], chance: Callable[[], float]) -> str:
    """`chance` gives numbers from 0 up to 1, and 0 takes the first alternative."""
    text = ""
    for part in parts:
        if isinstance(part, str):
            text += part
        elif isinstance(part, list):
            text += expand(part[int(chance() * len(part))], fill, chance)
        else:
            text += fill(part.name)
    return text


def sentence_case(text: str) -> str:
    """Capitalize the first letter of each sentence."""
    return _SENTENCE_START.sub(lambda match: match[0].upper(), ". " + text)[2:]


def title_case(text: str) -> str:
    """Capitalize each word, except the small ones after the first."""
    words = text.split()
    return " ".join(word if n and word in _SMALL_WORDS else word[0].upper() + word[1:] for n, word in enumerate(words))
