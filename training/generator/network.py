"""Makes, loads and saves a generator: a small Llama of its own, or a Hugging Face model with or without LoRA."""

from pathlib import Path
from typing import Any

import msgspec
import peft
import torch
import transformers

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.models.sampling import Model
from narrative_assets.pipeline.writers import HABITS_FILE, Habits
from training.generator.examples import Examples, GeneratorRun, environment_of
from training.generator.settings import GeneratorSettings
from training.generator.vocabulary import train_tokenizer

# More drafts than this change the vocabulary little, and take longer than the rest of the preparation.
_DRAFTS_FOR_VOCABULARY = 1500
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.role }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\n\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)

transformers.utils.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


def untrained(run: GeneratorRun, examples: Examples, device: torch.device) -> Model:
    settings = run.settings
    if not settings.base_model:
        return _from_scratch(run, examples)
    folder = Path(settings.base_model).expanduser()
    model = load(str(folder.resolve()) if folder.is_dir() else settings.base_model, device)
    if model.tokenizer.pad_token is None:
        model.tokenizer.pad_token = model.tokenizer.eos_token
    # A model that was never tuned for chat has none, and learns this one in the warm start.
    model.tokenizer.chat_template = model.tokenizer.chat_template or _PLAIN_TEMPLATE
    if not settings.lora.rank or isinstance(model.network, peft.PeftModel):
        return model
    lora = peft.LoraConfig(
        r=settings.lora.rank,
        lora_alpha=settings.lora.alpha,
        target_modules="all-linear",
        task_type="CAUSAL_LM",  # type: ignore[arg-type]
    )
    return Model(peft.get_peft_model(model.network, lora), model.tokenizer)


def load(name: str, device: torch.device) -> Model:
    """Ready to be trained. A folder with an adapter brings its base model."""
    dtype = torch.bfloat16 if in_bfloat16(device) else torch.float32
    try:
        if (Path(name) / peft.utils.CONFIG_NAME).exists():
            base = peft.PeftConfig.from_pretrained(name).base_model_name_or_path
            frozen = transformers.AutoModelForCausalLM.from_pretrained(str(base), dtype=dtype)
            network: Any = peft.PeftModel.from_pretrained(frozen, name, is_trainable=True)
        else:
            network = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype="auto" if dtype != torch.float32 else dtype
            )
        return Model(network, transformers.AutoTokenizer.from_pretrained(name))
    except (OSError, ValueError, ImportError) as error:
        raise NarrativeError(f"Cannot load the model {name}: {str(error).strip().splitlines()[0]}") from error


def in_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported()


def save(model: Model, settings: GeneratorSettings, folder: Path) -> None:
    model.network.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    label(settings, folder)


def label(settings: GeneratorSettings, folder: Path) -> None:
    """Tell the local writer how to ask this model. The libraries' blank model card goes."""
    habits = Habits(structured=False, repairs=None if settings.base_model else 0)
    (folder / HABITS_FILE).write_bytes(msgspec.json.encode(habits))
    (folder / "README.md").unlink(missing_ok=True)


def _from_scratch(run: GeneratorRun, examples: Examples) -> Model:
    shape, sample = run.settings.scratch, examples.conversations[:_DRAFTS_FOR_VOCABULARY]
    texts = [message["content"] for conversation in sample for message in conversation[1:]]
    names = {member["name"] for each in sample for member in msgspec.json.decode(each[-1]["content"])["cast"]}
    themes = environment_of(run).config_space().catalogue.themes
    tokenizer = train_tokenizer(texts, [*names, *themes], shape.vocabulary)
    config: Any = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=shape.width,
        intermediate_size=2 * shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=1,
        max_position_embeddings=run.settings.inference.max_model_len,
        tie_word_embeddings=True,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return Model(transformers.LlamaForCausalLM(config), tokenizer)  # type: ignore[no-untyped-call]
