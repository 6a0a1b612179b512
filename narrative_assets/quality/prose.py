"""Judges the text that a player can really meet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from narrative_assets.quality.language import why_gibberish, words

_PLACEHOLDER = re.compile(
    r"lorem ipsum|dolor sit amet|consectetur adipi|ut enim ad minim|duis aute irure|excepteur sint"
    r"|\b(?:todo:|tbd\b|fixme|placeholder|xxx+\b)|\b(?:text|description|content|story|prose) (?:goes |will go )?here"
    r"|\b(?:sample|dummy|filler|example) (?:text|description)|\binsert [a-z ]{1,30} here|to be written"
    r"|\b(?:text|description) (?:of|for) (?:the |this )?(?:encounter|scene|page|option|reaction|ending)\b"
    r"|\bthis is (?:the |an? )?(?:\w+ )?(?:encounter|scene|page|option|reaction|ending)\b"
    r"|^\W*(?:encounter|scene|page|option|reaction|ending|choice)[ _#-]*\d|^\s*[\[<{][^\]>}]*[\]>}]+\s*$"
)
# Searching with the pattern is slow, so it is tried only on passages that hold one of these.
_HINTS = frozenset(
    "lorem dolor consectetur enim aute excepteur todo tbd fixme placeholder xxx xxxx text description content story"  # noqa: SIM905
    " prose insert written encounter scene page option reaction ending choice".split()
)
_WORDS_IN_A_PASSAGE = 3
_WORDS_IN_A_FULL_PASSAGE = 25
_FRESH_ENOUGH = 0.9
_STEM = 5


@dataclass(frozen=True)
class Prose:
    """`flaw` is the code and the message of a gate that the text fails. `merit` is how near it comes to passing."""

    score: float
    flaw: tuple[str, str] | None
    merit: float


def assess(encounters: Sequence[str], options: Sequence[str], reactions: Sequence[str], themes: Sequence[str]) -> Prose:
    scenes, choices, replies = ([words(text) for text in texts] for texts in (encounters, options, reactions))
    written = _share([len(tokens) >= _WORDS_IN_A_PASSAGE for tokens in scenes])
    labelled = _share([bool(tokens) for tokens in choices])
    if written <= 0.5 or labelled <= 0.5:
        empty = f"{1 - written:.0%} of the encounters" if written <= 0.5 else f"{1 - labelled:.0%} of the options"
        return Prose(0.0, ("empty-text", f"{empty} have no text, or next to none"), written * labelled / 2)
    real = _share([not _is_placeholder(text, tokens) for text, tokens in zip(encounters, scenes, strict=True)])
    if real <= 0.5:
        return Prose(0.0, ("placeholder-text", f"{1 - real:.0%} of the encounters hold placeholder text"), real)
    narration, rest = list(chain.from_iterable(scenes)), list(chain.from_iterable([*choices, *replies]))
    fresh, seen = _freshness(scenes, set())
    # Two and a half passages' worth of wording is too little for a story of any length, and so is a fifth.
    least = max(0.2, min(0.5, 2.5 / len(scenes)))
    if fresh <= least:
        message = f"{1 - fresh:.0%} of the encounters' wording repeats what came before"
        return Prose(0.0, ("repeated-text", message), fresh / least)
    if sign := why_gibberish(narration) or why_gibberish(_without_repeats([*choices, *replies])):
        return Prose(0.0, ("gibberish-text", f"the text is gibberish: {sign}"), 0.25)
    real_rest = _share(
        [not _is_placeholder(t, w) for t, w in zip([*options, *reactions], [*choices, *replies], strict=True)]
    )
    filled = written * real * labelled * real_rest * (3 + _share([bool(tokens) for tokens in replies])) / 4
    length = sum(min(1.0, len(tokens) / _WORDS_IN_A_FULL_PASSAGE) for tokens in scenes) / len(scenes)
    variety = min(1.0, (2 * fresh + _freshness([*choices, *replies], seen)[0]) / 3 / _FRESH_ENOUGH)
    score = filled * length**0.5 * variety * (0.7 + 0.3 * _on_theme({*narration, *rest}, themes))
    return Prose(score, None, 1.0)


def _share(flags: Sequence[bool]) -> float:
    return sum(flags) / len(flags) if flags else 1.0


def _is_placeholder(text: str, tokens: list[str]) -> bool:
    suspect = not _HINTS.isdisjoint(tokens) or text.lstrip()[:1] in "[<{"
    return suspect and _PLACEHOLDER.search(text.lower()) is not None


def _freshness(passages: Sequence[list[str]], seen: set[tuple[str, ...]]) -> tuple[float, set[tuple[str, ...]]]:
    """The share of word triples that are new, and all that have now been seen."""
    before, total = len(seen), 0
    for tokens in passages:
        if len(tokens) >= 3:
            seen.update(zip(tokens, tokens[1:], tokens[2:], strict=False))
            total += len(tokens) - 2
        elif tokens:
            seen.add(tuple(tokens))
            total += 1
    return ((len(seen) - before) / total if total else 0.0), seen


def _without_repeats(passages: Sequence[list[str]]) -> list[str]:
    """Options such as "Go on" recur in honest stories, and would make their words look evenly drawn."""
    return list(chain.from_iterable(dict.fromkeys(map(tuple, passages))))


def _on_theme(vocabulary: set[str], themes: Sequence[str]) -> float:
    stems = {word[:_STEM] for word in vocabulary} if themes else set()
    return _share([max(named, key=len)[:_STEM] in stems for theme in themes if (named := words(theme))])
