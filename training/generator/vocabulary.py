"""The tokenizer of a model made from scratch. Its tokens span words, so that a draft is a few hundred of them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

_PAD, _USER, _ASSISTANT, _END = _SPECIAL = ("<|pad|>", "<|user|>", "<|assistant|>", "<|end|>")
# The system prompt is the same in every example, so it could teach such a model nothing.
_TEMPLATE = (
    "{% for message in messages if message.role != 'system' %}<|{{ message.role }}|>{{ message.content }}"
    "{% if message.role == 'assistant' %}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
# What the model has to get right, or to copy from its prompt, is a token of its own wherever it stands.
_ALONE = (
    # A declaration is not the token of a mention, so one look back tells which scene this is, and who is in the cast.
    r'"?[\]}]*,(?:"[a-z]+":\[)?\{"id":"\w+",(?:"act":"\w+",)?"(?:title|name)":"',
    r'(?:",")?(?:open|close) act\d+',
    r'(?:"?[\]}]*,?[\[{]*"[a-z]+":[\[{]*)+"?',  # from the end of one value to the start of the next
    r'"[\]}]+$',
    r"[A-Z][a-z]+_[A-Z][a-z]+",  # an axis
    r'(?:",")?\b(?:you|c\d+)\.(?=[A-Z])',  # whose value it is
    r" \d+ [a-z]+",  # a count in the prompt
)
_SENTENCE_END = r"(?<=[.?!”]) (?=[A-Z“])"
_CANDIDATES_PER_TOKEN = 7
_LEAST_FREQUENCY = 4
_SHRINKING = 0.75


def train_tokenizer(texts: Sequence[str], names: Iterable[str], size: int) -> PreTrainedTokenizerFast:
    """No token holds one of `names` and something else. Any text can be encoded, byte by byte if need be."""
    named = "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))))
    splitter = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex("|".join([*_ALONE, *([rf" ?\b(?:{named})\b"] if named else [])])), "isolated"),
            pre_tokenizers.Split(Regex(_SENTENCE_END), "merged_with_next"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    pieces = Counter(piece for text in texts for piece, _ in splitter.pre_tokenize_str(text))
    tokenizer = Tokenizer(_pruned(_merged(pieces, size * _CANDIDATES_PER_TOKEN), pieces, size))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.ByteLevel()
    tokenizer.add_special_tokens(list(_SPECIAL))
    return PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=tokenizer, pad_token=_PAD, eos_token=_END, chat_template=_TEMPLATE
    )


def _merged(pieces: Counter[str], size: int) -> models.Model:
    tokenizer = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(vocab_size=size, min_frequency=_LEAST_FREQUENCY, show_progress=False)
    tokenizer.train_from_iterator(pieces.elements(), trainer)
    merged: models.Model = tokenizer.model
    return merged


def _pruned(model: models.Model, pieces: Counter[str], size: int) -> models.Model:
    """Most of BPE's tokens are only steps on the way to longer ones. A unigram model can do without them."""
    always = [*_SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    while True:
        uses: Counter[str] = Counter()
        for piece, count in pieces.items():
            for token in model.tokenize(piece):
                uses[token.value] += count
        # Losing a long token costs more, since more short ones must stand in for it.
        ranked = sorted(uses.keys() - set(always), key=lambda token: (-uses[token] * len(token) ** 0.5, token))
        kept = ranked[: max(size - len(always), int(len(ranked) * _SHRINKING))]
        total = uses.total() + len(always)
        model = models.Unigram([(token, math.log((uses[token] + 1) / total)) for token in always + kept], 0, False)
        if len(always) + len(kept) <= size:
            return model
