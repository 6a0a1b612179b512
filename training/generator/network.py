"""Makes and saves a generator: a Hugging Face model with or without LoRA, or a small Llama with its own tokenizer."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from narrative_assets.generation.configs import config_space
from narrative_assets.generation.writers.registry import GENERATION_DEFAULTS_FILE, GenerationDefaults
from narrative_assets.llm.backends.sampling import Model
from training import language_models
from training.generator.examples import Examples, GeneratorRun, environment_of
from training.generator.settings import GeneratorSettings

# More drafts than this change the vocabulary little, and take longer than the rest of the preparation.
_DRAFTS_FOR_VOCABULARY = 1000
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.role }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\n\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)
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


def untrained(run: GeneratorRun, examples: Examples, device: torch.device) -> Model:
    """Return the starting model: the base model, with LoRA if asked for, or a new Llama and its tokenizer."""
    settings = run.settings
    if not settings.base_model:
        return _from_scratch(run, examples)
    model = language_models.load(settings.base_model, device, frozen=bool(settings.lora.rank))
    if model.tokenizer.pad_token is None:
        model.tokenizer.pad_token = model.tokenizer.eos_token
    # A model that was never tuned for chat has none, and learns this one in the warm start.
    model.tokenizer.chat_template = model.tokenizer.chat_template or _PLAIN_TEMPLATE
    return language_models.with_lora(model, settings.lora.rank, settings.lora.alpha) if settings.lora.rank else model


def save(model: Model, settings: GeneratorSettings, folder: Path) -> None:
    """Save the weights, the tokenizer and the generation defaults."""
    model.network.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    write_defaults(settings, folder)


def write_defaults(settings: GeneratorSettings, folder: Path) -> None:
    """Write the generation defaults for the local writer, and delete the libraries' blank model card."""
    repairs = None if settings.base_model else 0
    own = settings.training
    defaults = GenerationDefaults(structured=False, temperature=own.temperature, repairs=repairs, grammar=own.grammar)
    (folder / GENERATION_DEFAULTS_FILE).write_bytes(msgspec.json.encode(defaults))
    (folder / "README.md").unlink(missing_ok=True)


def _from_scratch(run: GeneratorRun, examples: Examples) -> Model:
    shape, sample = run.settings.scratch, examples.conversations[:_DRAFTS_FOR_VOCABULARY]
    texts = [message["content"] for conversation in sample for message in conversation[1:]]
    names = {member["name"] for each in sample for member in msgspec.json.decode(each[-1]["content"])["cast"]}
    themes = config_space(environment_of(run)).catalogue.themes
    tokenizer = train_tokenizer(texts, [*names, *themes], shape.vocabulary)
    config: Any = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=shape.width,
        intermediate_size=2 * shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.heads // 2,
        # Slow rotation leaves most of a head free to find a token by what it is, however far back.
        rope_parameters={"rope_type": "default", "rope_theta": 500_000.0},
        initializer_range=0.04,
        max_position_embeddings=run.settings.inference.max_model_len,
        tie_word_embeddings=True,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return Model(transformers.LlamaForCausalLM(config), tokenizer)


def train_tokenizer(texts: Sequence[str], names: Iterable[str], size: int) -> PreTrainedTokenizerFast:
    """Train a byte-level unigram tokenizer, in which no token holds one of `names` and something else.

    Its tokens span words, so that a draft is one or two thousand of them.
    """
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
