"""The five levels of reward, each from 0 to 1, for every character drawn at every position."""

import torch
from torch import Tensor

from training.shakespeare.history import compacted, last_characters
from training.shakespeare.statistics import GAP, Statistics

LEVELS = ("ngrams", "words", "phrases", "reconstruction", "confidence")
# A character that ends a run of this many which the window has already is paid only for restoring the text.
_REPEATED_RUN = 6


def reward_levels(statistics: Statistics, written: Tensor, wanted: Tensor, drawn: Tensor, odds: Tensor) -> Tensor:
    """`written` and `wanted` are [window, position, 2]. `drawn` and its `odds` are [window, position, sample].

    Each sample is judged as the next character after what was written before its position.
    """
    nothing = statistics.nothing
    stream, before = compacted(written, nothing)
    before, own = before[..., 1], written[..., 1]
    recent = last_characters(stream, before, _REPEATED_RUN - 1, nothing)
    node, opened = (each.gather(1, before) for each in _places(statistics, stream))

    run = (recent * (nothing + 1) ** torch.arange(_REPEATED_RUN - 1, device=recent.device)).sum(-1)
    fresh = ~_repeats(run, own, nothing)
    # Leaving a character out is no language, good or bad: it is worth what the position's characters are on average.
    ngrams = statistics.ngram_worth[recent[..., -2], recent[..., -1]] * fresh
    words = statistics.word_worth[node] * fresh
    phrases = statistics.phrase_worth[opened[..., None], statistics.children[node]] * fresh
    phrases = phrases * ~_repeats(opened * len(statistics.children) + node, own, nothing)
    language = [table.gather(-1, drawn) for table in (ngrams, words, phrases)]
    is_character = drawn != nothing
    language = [torch.where(is_character, each, (each * is_character).mean(-1, keepdim=True)) for each in language]
    return torch.stack([*language, (drawn == wanted[..., 1:]).float(), odds * fresh.gather(-1, drawn)])


def _places(statistics: Statistics, stream: Tensor) -> tuple[Tensor, Tensor]:
    """After each number of characters: the node of the word tree, and the row of phrases that the last word opened."""
    nodes = [torch.full_like(stream[:, 0], GAP)]
    for codes in stream.unbind(1):
        nodes.append(statistics.children[nodes[-1], codes])
    node = torch.stack(nodes, 1)
    padded = torch.nn.functional.pad(stream, (1, 0), value=statistics.space)
    is_break = statistics.children[GAP, padded] == GAP
    last_break = (torch.arange(padded.shape[1], device=stream.device) * is_break).cummax(1).values
    return node, (statistics.openers[node] * (padded == statistics.space)).gather(1, last_break)


def _repeats(context: Tensor, following: Tensor, nothing: int) -> Tensor:
    """For each position and character, whether an earlier position had the same context and went on with it."""
    earlier = (context[:, :, None] == context[:, None, :]).tril(-1)
    return earlier.float() @ torch.nn.functional.one_hot(following, nothing + 1).float() > 0
