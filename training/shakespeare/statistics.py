"""What the reward knows of the training text, as tables that a whole batch is looked up in at once."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from training.shakespeare.text import Alphabet

# The nodes of the word tree that are no part of a word: after a letter that no word has there, and between words.
DEAD, GAP = 0, 1
WORD = re.compile(r"[^\W\d_]+")

_NAMED = {"to be": 3.0, "or not": 3.0, "thou art": 2.5, "shall be": 2.0, "my lord": 2.0, "i am": 1.5, "thee": 1.0}
_COMMON_PAIRS, _COMMON_PAIR_SCORE = 200, 1.0
_MOST_WORDS = 20_000
# A step that has these odds, or worse, is worth nothing, and a certain one is worth 1.
_WORTHLESS_LOG_ODDS = -10.0
_LEAST_WORD_STEP = 0.25


def words_of(text: str) -> list[str]:
    return ["".join(letter.lower()[0] for letter in word) for word in WORD.findall(text)]


def runs_of(text: str, length: int) -> Iterator[str]:
    """Each run of that many words with single spaces between them, in lower case."""
    for stretch in re.findall(rf"{WORD.pattern}(?: {WORD.pattern})+", text):
        words = words_of(stretch)
        yield from (" ".join(words[start : start + length]) for start in range(len(words) - length + 1))


def trigram_odds(codes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The odds of a character after one, and after two. What was never seen falls back on the shorter context."""
    counts = torch.bincount((codes[:-2] * size + codes[1:-1]) * size + codes[2:], minlength=size**3)
    triples = counts.view(size, size, size).float()
    odds = [torch.full((size,), 1 / size, device=codes.device)]
    for seen in (triples.sum((0, 1)), triples.sum(0), triples):
        odds.append((seen + odds[-1]) / (seen.sum(-1, keepdim=True) + 1))
    return odds[2], odds[3]


class Statistics:
    """Words are a tree of prefixes, without case. `children[node, code]` is where a character leads.

    A character that is no letter leads from a whole word to that word's own end node.
    """

    def __init__(self, text: str, alphabet: Alphabet, device: torch.device) -> None:
        self.nothing, self.space = alphabet.nothing, alphabet.encode(" ")[0]
        codes = alphabet.encode(text)
        self.codes = torch.tensor(codes, device=device)
        after_one, after_two = trigram_odds(self.codes, self.nothing + 1)
        self.ngram_worth = (_worth(after_one) + 2 * _worth(after_two)) / 3

        text = alphabet.decode(codes)
        counted = Counter(words_of(text))
        self.vocabulary = frozenset(counted)
        nodes, children = _tree([word for word, _ in counted.most_common(_MOST_WORDS)], alphabet)
        self.children = torch.tensor(children, device=device)
        self.word_worth = self._word_worth(codes, children)

        pairs = Counter(runs_of(text, 2))
        named = dict.fromkeys((pair for pair, _ in pairs.most_common(_COMMON_PAIRS)), _COMMON_PAIR_SCORE)
        named |= {phrase: score for phrase, score in _NAMED.items() if phrase in pairs or phrase in counted}
        self.phrases = {
            phrase: score / max(_NAMED.values())
            for phrase, score in named.items()
            if all(f"{word} " in nodes for word in phrase.split())
        }
        self.openers, self.phrase_worth = (table.to(device) for table in _phrase_tables(self.phrases, nodes))

    def _word_worth(self, codes: list[int], children: list[list[int]]) -> Tensor:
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
        worth = _worth(counts / counts.sum(1, keepdim=True).clamp(min=1))
        worth = torch.where(counts > 0, worth.clamp(min=_LEAST_WORD_STEP), 0.0)
        return worth.masked_fill((self.children == DEAD) | (self.children == GAP) & ~between[:, None], 0.0)


def _worth(odds: Tensor) -> Tensor:
    return (1 - odds.log() / _WORTHLESS_LOG_ODDS).clamp(min=0)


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
    openers, worth = torch.zeros(len(nodes), dtype=torch.long), torch.zeros(len(firsts) + 1, len(nodes))
    for row, first in enumerate(firsts, 1):
        openers[nodes[f"{first} "]] = row
    for phrase, score in sorted(phrases.items(), key=lambda item: item[1]):
        first, _, last = phrase.rpartition(" ")
        # A phrase of one word pays only at its end, since other words begin as it does.
        path = [nodes[f"{last} "[:length]] for length in range(1 if first else len(last) + 1, len(last) + 2)]
        worth[firsts.index(first) + 1 if first else slice(None), path] = score
    return openers, worth
