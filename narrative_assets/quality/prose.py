"""Judges the text that a player can really meet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from narrative_assets.quality.language import FIRST_UNSPACED, Lexicon, distinct, words

_FILLER = re.compile(
    r"lorem ipsum|dolor sit amet|consectetur adipi|ut enim ad minim|duis aute irure|excepteur sint"
    r"|\b(?:(?-i:TODO)\b|tbd\b|fixme|placeholder|xxx+\b)|^\W*todo:",
    re.IGNORECASE,
)
# A story may say these things too, so they mark only a passage that says little else.
_STAND_IN = re.compile(
    r"\b(?:text|description|content|story|prose) (?:goes |will go )?here"
    r"|\b(?:sample|dummy|filler|example) (?:text|description)|\binsert [a-z ]{1,30} here|to be written"
    r"|\b(?:text|description) (?:of|for) (?:the |this )?(?:encounter|scene|page|option|reaction|ending)\b"
    r"|\bthis is (?:the |an? )?(?:\w+ )?(?:encounter|scene|page|option|reaction|ending)\b"
    r"|^\W*(?:encounter|scene|page|option|reaction|ending|choice)[ _#-]*\d|^\s*[\[<{][^\]>}]*[\]>}]+\s*$",
    re.IGNORECASE,
)
_WORDS_IN_A_STAND_IN = 15
# The patterns are slow, so they are tried only on passages that hold one of these.
_HINTS = frozenset(
    "lorem dolor consectetur enim aute excepteur todo tbd fixme placeholder xxx xxxx text description content story"  # noqa: SIM905
    " prose insert written encounter scene page option reaction ending choice".split()
)
_WORDS_IN_A_PASSAGE = 4
_MOST_PLACEHOLDERS = 0.25
_WORDS_IN_A_FULL_PASSAGE = 25
_FRESH_ENOUGH = 0.9
_LONG_ENOUGH = 300
_STEM = 5


@dataclass(frozen=True)
class Prose:
    """`flaw` is the code and the message of a gate that the text fails. `merit` is how near it comes to passing."""

    score: float
    flaw: tuple[str, str] | None
    merit: float


def assess(encounters: Sequence[str], options: Sequence[str], reactions: Sequence[str], themes: Sequence[str]) -> Prose:
    scenes, choices, replies = ([words(text) for text in texts] for texts in (encounters, options, reactions))
    written = _share([_has_words(tokens, _WORDS_IN_A_PASSAGE) for tokens in scenes])
    labelled = _share([_has_words(tokens, 1) for tokens in choices])
    if written <= 0.5 or labelled <= 0.5:
        empty = f"{1 - written:.0%} of the encounters" if written <= 0.5 else f"{1 - labelled:.0%} of the options"
        return Prose(0.0, ("empty-text", f"{empty} have no text, or next to none"), written * labelled / 2)
    real = 1.0
    kinds = {"encounters": (encounters, scenes), "options": (options, choices), "reactions": (reactions, replies)}
    for kind, passages in kinds.items():
        share = sum(map(_is_placeholder, *passages)) / max(1, len(passages[0]))
        if share > _MOST_PLACEHOLDERS:
            return Prose(0.0, ("placeholder-text", f"{share:.0%} of the {kind} hold placeholder text"), 1 - share)
        real *= 1 - share
    lexicon = Lexicon([*scenes, *choices, *replies])
    narration, rest = lexicon.triples(scenes), lexicon.triples([*choices, *replies])
    narrated = distinct(narration)
    added = np.setdiff1d(distinct(rest), narrated, assume_unique=True)
    fresh = len(narrated) / len(narration)
    # Two and a half passages' worth of wording is too little for a story of any length, and so is a fifth.
    least = max(0.2, min(0.5, 2.5 / len(scenes)))
    if fresh <= least:
        message = f"{1 - fresh:.0%} of the encounters' wording repeats what came before"
        return Prose(0.0, ("repeated-text", message), fresh / least)
    # Apart, so that one cannot hide behind the other; and together where either is too short to tell alone.
    # Options and reactions made from a template are repetitive, which costs them variety, but are not gibberish.
    samples = [narrated, added] if 2 * len(added) > len(rest) else [narrated]
    if min(map(len, samples)) < _LONG_ENOUGH:
        samples.append(np.concatenate(samples))
    if sign := next(filter(None, map(lexicon.why_gibberish, samples)), None):
        return Prose(0.0, ("gibberish-text", f"the text is gibberish: {sign}"), 0.25)
    filled = written * labelled * real * (3 + _share([bool(tokens) for tokens in replies])) / 4
    length = sum(min(1.0, len(tokens) / _WORDS_IN_A_FULL_PASSAGE) for tokens in scenes) / len(scenes)
    variety = min(1.0, (2 * fresh + len(added) / max(1, len(rest))) / 3 / _FRESH_ENOUGH)
    score = filled * length**0.5 * variety * (0.7 + 0.3 * _on_theme(lexicon.words, themes))
    return Prose(score, None, 1.0)


def _share(flags: Sequence[bool]) -> float:
    return sum(flags) / len(flags) if flags else 1.0


def _has_words(tokens: list[str], least: int) -> bool:
    """A lone letter of a spaced alphabet is not counted."""
    return next(islice((True for word in tokens if len(word) > 1 or word >= FIRST_UNSPACED), least - 1, None), False)


def _is_placeholder(text: str, tokens: list[str]) -> bool:
    suspect = not _HINTS.isdisjoint(tokens) or text.lstrip().startswith(("[", "<", "{"))
    patterns = (_FILLER, _STAND_IN) if len(tokens) <= _WORDS_IN_A_STAND_IN else (_FILLER,)
    return suspect and any(pattern.search(text) for pattern in patterns)


def _on_theme(vocabulary: Sequence[str], themes: Sequence[str]) -> float:
    stems = {word[:_STEM] for word in vocabulary} if themes else set()
    return _share([max(named, key=len)[:_STEM] in stems for theme in themes if (named := words(theme))])
