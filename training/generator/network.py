"""Makes, loads and saves a generator: a small Llama of its own, or a Hugging Face model with or without LoRA."""

from pathlib import Path
from typing import Any

import msgspec
import torch
import transformers

from narrative_assets.generation.configs import config_space
from narrative_assets.generation.writers.registry import GENERATION_DEFAULTS_FILE, GenerationDefaults
from narrative_assets.llm.backends.sampling import Model
from training import language_models
from training.generator.examples import Examples, GeneratorRun, environment_of
from training.generator.settings import GeneratorSettings
from training.generator.vocabulary import train_tokenizer

# More drafts than this change the vocabulary little, and take longer than the rest of the preparation.
_DRAFTS_FOR_VOCABULARY = 1000
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.role }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\n\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)


def untrained(run: GeneratorRun, examples: Examples, device: torch.device) -> Model:
    settings = run.settings
    if not settings.base_model:
        return _from_scratch(run, examples)
    model = language_models.load(settings.base_model, device)
    if model.tokenizer.pad_token is None:
        model.tokenizer.pad_token = model.tokenizer.eos_token
    # A model that was never tuned for chat has none, and learns this one in the warm start.
    model.tokenizer.chat_template = model.tokenizer.chat_template or _PLAIN_TEMPLATE
    return language_models.with_lora(model, settings.lora.rank, settings.lora.alpha) if settings.lora.rank else model


def save(model: Model, settings: GeneratorSettings, folder: Path) -> None:
    model.network.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    label(settings, folder)


def label(settings: GeneratorSettings, folder: Path) -> None:
    """Tell the local writer how to ask this model. The libraries' blank model card goes."""
    habits = GenerationDefaults(
        structured=False, temperature=settings.training.temperature, repairs=None if settings.base_model else 0
    )
    (folder / GENERATION_DEFAULTS_FILE).write_bytes(msgspec.json.encode(habits))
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
