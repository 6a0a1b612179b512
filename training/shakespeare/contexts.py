"""What a text has come to before each character: its last words and the gaps between them, its line and its sentence.

Runs of characters are hashed to integers, so that the policy can embed them and the critic can count them.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from training.shakespeare.text import WORD, Alphabet

_MULTIPLIER = 0x5851F42D4C957F2D
_SENTENCE_ENDS = ".?!。？！"
_LONGEST_LINE, _LONGEST_SENTENCE = 80, 24
_STREAM, _RUN_UP = 1024, 256


class Context(NamedTuple):
    """The state before a character. A numbered field lies that many characters or words back."""

    character1: Tensor
    character2: Tensor
    character3: Tensor
    character4: Tensor
    prefix: Tensor  # The letters of the word so far, and 0 between words.
    gap: Tensor  # What has stood since the last whole word, letters aside.
    gap1: Tensor
    word1: Tensor
    word2: Tensor
    word3: Tensor
    word4: Tensor
    word5: Tensor
    column: Tensor
    sentence_length: Tensor
    opener: Tensor  # The first word of the sentence.

    @classmethod
    def of(cls, stacked: Tensor) -> "Context":
        """Name the last dimension of what `Tracker.trace` returned."""
        return cls(*stacked.unbind(-1))


def hashed(first: Tensor, *rest: Tensor | int) -> Tensor:
    """Hash several integers into one. The products overflow, which is the modulus."""
    for part in rest:
        first = (first ^ (first >> 29)) * _MULTIPLIER + part + 1
    return first


class Tracker:
    """Follows the contexts of texts in one alphabet."""

    def __init__(self, alphabet: Alphabet, device: torch.device) -> None:
        self._nothing, self._alphabet = alphabet.nothing, alphabet
        kinds = [(bool(WORD.match(each)), each == "\n", each in _SENTENCE_ENDS) for each in alphabet.characters]
        self._kinds = torch.tensor([*kinds, (False, False, False)], device=device)
        self.is_letter = self._kinds[:, 0]

    def start(self, count: int) -> Context:
        """Return the contexts at which that many new texts begin, as if after an empty line."""
        context = Context.of(torch.zeros(count, len(Context._fields), dtype=torch.long, device=self._kinds.device))
        for code in self._alphabet.encode(".\n\n" if "\n" in self._alphabet.characters else ". "):
            context = self.advance(context, torch.full_like(context.gap, code))
        return context

    def advance(self, old: Context, codes: Tensor) -> Context:
        """Return the contexts after one more character each."""
        is_letter, ends_line, ends_sentence = self._kinds[codes].unbind(-1)
        ends_word = ~is_letter & (old.prefix != 0)
        gap, prefix = hashed(torch.stack([old.gap * ~ends_word, old.prefix]), codes)
        past = old.gap, old.prefix, old.word1, old.word2, old.word3, old.word4
        kept = old.gap1, old.word1, old.word2, old.word3, old.word4, old.word5
        gap1, word1, word2, word3, word4, word5 = torch.where(ends_word, torch.stack(past), torch.stack(kept))
        # A name that stands alone on its line opens no sentence.
        goes_on = ~(ends_sentence | ends_line & (old.sentence_length <= 2))
        return Context(
            codes,
            old.character1,
            old.character2,
            old.character3,
            prefix * is_letter,
            torch.where(is_letter, old.gap, gap),
            gap1,
            word1,
            word2,
            word3,
            word4,
            word5,
            (old.column + 1).clamp(max=_LONGEST_LINE) * ~ends_line,
            (old.sentence_length + ends_word).clamp(max=_LONGEST_SENTENCE) * goes_on,
            torch.where(old.sentence_length == 0, old.prefix * ends_word, old.opener) * goes_on,
        )

    def trace(self, codes: Tensor) -> Tensor:
        """Return the context before each character of each window, as [window, position, field]."""
        context = self.start(len(codes))
        traced = codes.new_empty(codes.shape[1], len(context), len(codes))
        for place, column in enumerate(codes.unbind(1)):
            torch.stack(context, out=traced[place])
            context = self.advance(context, column)
        return traced.permute(2, 0, 1)

    def trace_text(self, codes: Tensor) -> Context:
        """Return the context before each character of a long text, which is followed in overlapping pieces at once."""
        stream = min(_STREAM, max(_RUN_UP // 4, len(codes) // 1000))
        padded = torch.nn.functional.pad(codes, (_RUN_UP, -len(codes) % stream), value=self._nothing)
        traced = self.trace(padded.unfold(0, _RUN_UP + stream, stream))[:, _RUN_UP:]
        return Context(*(field.flatten()[: len(codes)] for field in traced.unbind(-1)))
