"""Templates: `[one|another]` offers alternatives, `{slot}` stands for a value, and `{if fact}…{end}` is a recall."""

import re
from collections.abc import Callable, Collection
from random import Random

SLOT = re.compile(r"(\b[Aa] )?\{(?!end\})(\w+)(?:\.(\w+))?\}")
RECALL = re.compile(r"\{if ([^{}]+)\}(.*?)\{end\}", re.DOTALL)
INNERMOST = re.compile(r"\[([^\[\]]*)\]")

# After a quoted question or cry a new sentence begins, unless what follows says who spoke.
_SPEAKS = r"(?:\S+ ){0,3}(?:says|asks|cries|calls|shouts|whispers|demands|adds|say|ask)\b"
_SENTENCE_START = re.compile(rf"[.?!](?:\s+|(?<=\.)”\s+|”\s+(?!{_SPEAKS}))“?[a-z]")
_AFTER_THE_HEAD = re.compile(
    r",| (?:in|on|at|of|to|under|after|before|across|between|during|with|for|that|off|beside|crossing|stranded|kept) "
)
_SMALL_WORDS = frozenset(["a", "an", "and", "as", "at", "by", "for", "from", "in", "of", "on", "the", "to", "with"])


def drawn(template: str, rng: Random) -> str:
    """Choose one of each group of alternatives. Slots and recalls stay."""
    count = 1
    while count:
        template, count = INNERMOST.subn(lambda group: rng.choice(group[1].split("|")), template)
    return template


def recalled(template: str, true: Collection[str]) -> str:
    """Keep the recalls whose conditions are among these, and leave out the rest."""
    return RECALL.sub(lambda recall: recall[2] if recall[1] in true else "", template)


def filled(template: str, value: Callable[[str, str | None], str]) -> str:
    """Put each slot's value in its place. A value is never parsed, so a user's words may hold any bracket."""

    def fill(slot: re.Match[str]) -> str:
        text, article = value(slot[2], slot[3]), slot[1] or ""
        return (f"{article[0]}n " if article and text.startswith(tuple("aeio")) else article) + text

    return SLOT.sub(fill, template)


def head_noun(phrase: str) -> str:
    """Give the noun that an English phrase is about: "camp" for "a mining camp on an asteroid"."""
    return ["", *_AFTER_THE_HEAD.split(phrase.casefold())[0].split()][-1]


def sentence_case(text: str) -> str:
    """Capitalize the first letter of each sentence, and drop doubled spaces and stops."""
    text = re.sub(r"(?<=[?!])[,.](?=”)|(?<=[.?!]”)\.", "", re.sub(r" {2,}", " ", text)).strip()
    return _SENTENCE_START.sub(lambda match: match[0][:-1] + match[0][-1].upper(), ". " + text)[2:]


def title_case(text: str) -> str:
    """Capitalize each word, except the small ones after the first."""
    words = text.split()
    return " ".join(word if n and word in _SMALL_WORDS else word[0].upper() + word[1:] for n, word in enumerate(words))
