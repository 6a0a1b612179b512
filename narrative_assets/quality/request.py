"""How far a world answers its request: the sizes, the axes, the themes and the setting."""

import re
import tomllib
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from narrative_assets.quality.brief import Brief
from narrative_assets.quality.language import FIRST_UNSPACED, FUNCTION_WORDS
from narrative_assets.quality.text import Mask, StoryText, stem, terms
from narrative_assets.storyworld.diagnostics import ROOT, Findings, quoted

_THEMES_IN_A_LIST = 4
_UNLISTED = 0.35


def size_marks(counts: Mapping[str, int], brief: Brief, findings: Findings) -> list[float]:
    """Compare each count with the brief's, from 0 to 1."""
    marks, defaults = [], Brief()
    for name, have in counts.items():
        if (asked := getattr(brief, name)) > 0:
            exact = bool(brief.setting or brief.axes) or asked != getattr(defaults, name)
            marks.append(min(have, asked) / (max(have, asked) if exact else asked))
            if marks[-1] < 1:
                wanted = asked if exact else f"at least {asked}"
                findings.add("size-mismatch", ROOT, f"play finds {have} {name}, and the request is for {wanted}")
    return marks


def axes_mark(in_play: Mapping[str, float], asked: Collection[str], findings: Findings, where: str) -> float:
    """Give the overlap of the asked axes with those in play, which have 1 if something reads them and else 0.5."""
    if not asked:
        return 1.0
    wanted, found = {_folded(axis): axis for axis in asked}, dict[str, float]()
    for name, weight in in_play.items():
        # A belief is on the axis that it is named after.
        forms = [_folded(name[cut:]) for cut in range(3) if set(name[:cut]) <= {"p"}]
        axis = next((form for form in forms if form in wanted), _folded(re.sub(r"^p+(?=[^a-z])", "", name)))
        found[axis] = max(weight, found.get(axis, 0.0))
    for key, axis in wanted.items():
        if found.get(key, 0) < 1:
            fault = "nothing reads it" if key in found else "no choice moves it"
            findings.add("axis-unused", (where,), f"the axis {quoted(axis)} was asked for, and {fault}")
    if extra := len(found.keys() - wanted.keys()):
        findings.add("axis-unused", (where,), f"{extra} of the axes in play were not asked for")
    return sum(found.get(key, 0.0) for key in wanted) / len(found.keys() | wanted.keys())


def lists(text: StoryText) -> Mask:
    """By sentence: whether it is a list of themes."""
    themes = np.bincount(text.sentence_of, text.lexicon.marked(related_words())[text.tokens], len(text.sentences))
    return (themes >= _THEMES_IN_A_LIST) | (2 * themes > text.lengths)


def in_prose(text: StoryText) -> Mask:
    """By word: whether it stands in a real sentence, with a function word, and neither boilerplate nor a list."""
    has_grammar = np.bincount(text.sentence_of, text.common[text.tokens], len(text.sentences)) > 0
    return text.own & ((has_grammar | ~text.common.any()) & ~lists(text))[text.sentence_of]


def theme_mark(text: StoryText, prose: Mask, theme: str) -> float:
    """Count the scenes that speak of a theme, from 0 to 1. Its name alone earns only a part."""
    parts = _content(theme)
    related = [[word] for word in dict.fromkeys(word for part in parts for word in _related_to(part[0]))]
    enough = 3 + text.scene_count / 8

    unused, sentences = prose.copy(), list[set[int]]()
    for term in (*parts, *related):
        places = text.find(term)
        sentences.append(set(text.sentence_of[places[unused[places]]].tolist()) if len(places) else set())
        unused[places] = False
    # Synonyms in a heap are a list too.
    crowding = Counter(sentence for some in sentences[len(parts) :] for sentence in some)
    scene_of = text.scenes[text.passage_of_sentence].tolist()
    scenes = [{scene_of[each] for each in some if crowding[each] < _THEMES_IN_A_LIST} for some in sentences]
    named = len(set().union(*scenes[: len(parts)])) / enough
    # A word counts in two scenes at most, and a scene for two words.
    uses = sum(min(2, len(some)) for some in scenes[len(parts) :])
    spread = len(set().union(*scenes[len(parts) :]))
    # With no list of its own, a theme may well be there unseen.
    benefit = 0.0 if any(part[0] in related_words() for part in parts) else _UNLISTED
    return min(1.0, min(0.5 + benefit / 2, benefit + named) + min(uses, 2 * spread) / (1.5 * enough)) if parts else 1.0


def setting_mark(text: StoryText, prose: Mask, setting: str) -> float:
    """Give 1 if the story uses two in five of the words of the setting."""
    found = [prose[text.find(part)].any() for part in _content(setting)]
    return min(1.0, 2.5 * sum(map(bool, found)) / len(found)) if found else 1.0


@cache
def related_words() -> dict[str, list[str]]:
    """Read the English words that a story about each of the built-in themes is likely to use."""
    listed = tomllib.loads((files("narrative_assets.quality") / "themes.toml").read_text("utf-8"))
    return {theme: line.split() for theme, line in listed.items()}


@cache
def _related_to(word: str) -> list[str]:
    """A theme that is not built in borrows the words of one that lists it, as "secrets" does those of "secrecy"."""
    known = related_words()
    listing = (others for others in known.values() if len(word) > 3 and stem(word) in map(stem, others))
    return [each for each in known.get(word) or next(listing, ()) if stem(each) != stem(word)]


def _content(phrase: str) -> list[list[str]]:
    parts = terms(phrase)
    long = [part for part in parts if part[0] >= FIRST_UNSPACED or (len(part[0]) > 3 and part[0] not in FUNCTION_WORDS)]
    return long or parts


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
