"""The five levels of reward that read a few characters, each from 0 to 1, and the training text's tables."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor

from training.shakespeare.contexts import Context, Tracker
from training.shakespeare.critic import Critic
from training.shakespeare.decisions import compacted, last_characters
from training.shakespeare.text import WORD, Alphabet

# The nodes of the word tree that are no part of a word: after a letter that no word has there, and between words.
DEAD, GAP = 0, 1

_NAMED = {"to be": 3.0, "or not": 3.0, "thou art": 2.5, "shall be": 2.0, "my lord": 2.0, "i am": 1.5, "thee": 1.0}
_COMMON_PAIRS, _COMMON_PAIR_SCORE = 200, 1.0
_MOST_WORDS = 20_000
# Contexts take 120 bytes a character, so those of a long text are counted in its beginning.
_MOST_COUNTED = 4_000_000
# A step that has this probability, or worse, is worth nothing, and a certain one is worth 1.
_WORTHLESS_LOGPROB = -10.0
_LEAST_WORD_STEP = 0.25
LEVELS = ("ngrams", "words", "phrases", "reconstruction", "confidence")
# A character that ends a run of this many which the window has already is paid only for restoring the text.
_REPEATED_RUN = 6


def words_of(text: str) -> list[str]:
    """Return a text's words in lower case."""
    return ["".join(letter.lower()[0] for letter in word) for word in WORD.findall(text)]


def word_ngrams(text: str, length: int) -> Iterator[str]:
    """Yield each run of that many words with single spaces between them, in lower case."""
    for stretch in re.findall(rf"{WORD.pattern}(?: {WORD.pattern})+", text):
        words = words_of(stretch)
        yield from (" ".join(words[start : start + length]) for start in range(len(words) - length + 1))


def trigram_probs(codes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return a character's probability after one, and after two. Unseen contexts back off to shorter ones."""
    counts = torch.bincount((codes[:-2] * size + codes[1:-1]) * size + codes[2:], minlength=size**3)
    triples = counts.view(size, size, size).float()
    probs = [torch.full((size,), 1 / size, device=codes.device)]
    for seen in (triples.sum((0, 1)), triples.sum(0), triples):
        probs.append((seen + probs[-1]) / (seen.sum(-1, keepdim=True) + 1))
    return probs[2], probs[3]


class Statistics:
    """The reward's tables. Words are a trie without case: `children[node, code]` is where a character leads.

    A character that is no letter leads from a whole word to that word's own end node.
    """

    def __init__(self, text: str, alphabet: Alphabet, device: torch.device) -> None:
        self.nothing, self.space = alphabet.nothing, alphabet.encode(" ")[0]
        codes = alphabet.encode(text)
        self.codes = torch.tensor(codes, device=device)
        self.counted, self.tracker = self.codes[:_MOST_COUNTED], Tracker(alphabet, device)
        after_one, after_two = trigram_probs(self.codes, self.nothing + 1)
        self.ngram_reward = (_reward(after_one) + 2 * _reward(after_two)) / 3

        text = alphabet.decode(codes)
        counted = Counter(words_of(text))
        self.vocabulary = frozenset(counted)
        nodes, children = _tree([word for word, _ in counted.most_common(_MOST_WORDS)], alphabet)
        self.children = torch.tensor(children, device=device)
        self.word_reward = self._word_reward(codes, children)

        pairs = Counter(word_ngrams(text, 2))
        named = dict.fromkeys((pair for pair, _ in pairs.most_common(_COMMON_PAIRS)), _COMMON_PAIR_SCORE)
        named |= {phrase: score for phrase, score in _NAMED.items() if phrase in pairs or phrase in counted}
        self.phrases = {
            phrase: score / max(_NAMED.values())
            for phrase, score in named.items()
            if all(f"{word} " in nodes for word in phrase.split())
        }
        self.openers, self.phrase_reward = (table.to(device) for table in _phrase_tables(self.phrases, nodes))

    @cached_property
    def contexts(self) -> Context:
        """The context before each of the `counted` characters."""
        return self.tracker.trace_text(self.counted)

    @cached_property
    def critic(self) -> Critic:
        """The levels of reward that read whole sequences."""
        return Critic(self.counted, self.contexts, self.tracker.is_letter)

    def _word_reward(self, codes: list[int], children: list[list[int]]) -> Tensor:
        """How usual each character is after each prefix. One that leaves the vocabulary is worth nothing."""
        node, steps, size = GAP, [], self.nothing + 1
        for code in codes:
            steps.append(node * size + code)
            node = children[node][code]
        counts = torch.bincount(torch.tensor(steps), minlength=len(children) * size).view(-1, size).float()
        counts = counts.to(self.children.device)
        # Between words the counts are pooled, or this level would know which word follows which.
        between = (self.children[:, :-1] == self.children[GAP, :-1]).all(1)
        counts[between] = counts[between].sum(0)
        reward = _reward(counts / counts.sum(1, keepdim=True).clamp(min=1))
        reward = torch.where(counts > 0, reward.clamp(min=_LEAST_WORD_STEP), 0.0)
        return reward.masked_fill((self.children == DEAD) | (self.children == GAP) & ~between[:, None], 0.0)


def _reward(probs: Tensor) -> Tensor:
    return (1 - probs.log() / _WORTHLESS_LOGPROB).clamp(min=0)


def _tree(words: list[str], alphabet: Alphabet) -> tuple[dict[str, int], list[list[int]]]:
    """Each node by its prefix, which for the end of a word has a space after it, and each node's children."""
    nodes = {"?": DEAD, "": GAP}
    for word in words:
        for length in range(1, len(word) + 2):
            nodes.setdefault(f"{word} "[:length], len(nodes))
    steps = [character.lower()[0] if WORD.match(character) else " " for character in alphabet.characters]
    children = [
        [nodes.get(stem + step, GAP if step == " " else DEAD) for step in steps] + [node]
        for prefix, node in nodes.items()
        for stem in ["" if prefix.endswith(" ") else prefix]
    ]
    return nodes, children


def _phrase_tables(phrases: dict[str, float], nodes: dict[str, int]) -> tuple[Tensor, Tensor]:
    """The row that each end of a word opens, which is 0 for most, and in each row the worth of reaching each node."""
    firsts = sorted({first for phrase in phrases for first, _ in pairwise(phrase.split())})
    openers, reward = torch.zeros(len(nodes), dtype=torch.long), torch.zeros(len(firsts) + 1, len(nodes))
    for row, first in enumerate(firsts, 1):
        openers[nodes[f"{first} "]] = row
    for phrase, score in sorted(phrases.items(), key=lambda item: item[1]):
        first, _, last = phrase.rpartition(" ")
        # A phrase of one word pays only at its end, since other words begin as it does.
        path = [nodes[f"{last} "[:length]] for length in range(1 if first else len(last) + 1, len(last) + 2)]
        reward[firsts.index(first) + 1 if first else slice(None), path] = score
    return openers, reward


def reward_levels(statistics: Statistics, written: Tensor, wanted: Tensor, probs: Tensor, drawn: Tensor) -> Tensor:
    """Return each level's reward for each code, as the next character after what was written before it.

    `written` and `wanted` are [window, position, 2]. The policy's `probs`, and the shares of the group that were
    `drawn` from them, are [window, position, code].
    """
    nothing = statistics.nothing
    stream, before = compacted(written, nothing)
    before, own = before[..., 1], written[..., 1]
    recent = last_characters(stream, before, _REPEATED_RUN - 1, nothing)
    node, opened = (each.gather(1, before) for each in _places(statistics, stream))

    run = (recent * (nothing + 1) ** torch.arange(_REPEATED_RUN - 1, device=recent.device)).sum(-1)
    fresh = ~_repeats(run, own, nothing)
    # Leaving a character out is no language, good or bad: it is worth what the position's characters are on average.
    ngrams = statistics.ngram_reward[recent[..., -2], recent[..., -1]] * fresh
    words = statistics.word_reward[node] * fresh
    phrases = statistics.phrase_reward[opened[..., None], statistics.children[node]] * fresh
    phrases = phrases * ~_repeats(opened * len(statistics.children) + node, own, nothing)
    levels = torch.stack(
        [ngrams, words, phrases, torch.zeros_like(probs).scatter_(-1, wanted[..., 1:], 1), probs * fresh]
    )
    levels[:3, ..., nothing] = (levels[:3, ..., :nothing] * drawn[..., :nothing]).sum(-1)
    return levels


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
