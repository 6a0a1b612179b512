"""How much of a text is taken from others, in runs of four words."""

from collections.abc import Iterable

from narrative_assets.quality.language import words

_RUN = 4


def known_runs(sources: Iterable[str]) -> set[tuple[str, ...]]:
    """Collect the word 4-grams of the sources."""
    return {run for source in sources for run in _runs(words(source))}


def share_in_runs(texts: Iterable[str], known: set[tuple[str, ...]]) -> float:
    """Compute the share of the texts' words that lie in a known 4-gram."""
    copied = total = 0
    for tokens in map(words, texts):
        starts = [start for start, run in enumerate(_runs(tokens)) if run in known]
        copied += len({start + step for start in starts for step in range(_RUN)})
        total += len(tokens)
    return copied / total if total else 0.0


def _runs(tokens: list[str]) -> list[tuple[str, ...]]:
    return [tuple(tokens[start : start + _RUN]) for start in range(len(tokens) - _RUN + 1)]
