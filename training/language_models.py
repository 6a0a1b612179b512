"""Loads a Hugging Face model for training, and gives it a LoRA adapter."""

from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from narrative_assets.errors import NarrativeError
from narrative_assets.llm.backends.sampling import Model

transformers.utils.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


def load(name: str, device: torch.device) -> Model:
    """Load a model, or an adapter with its base. The weights stay on the CPU, in the type that suits `device`."""
    folder, dtype = Path(name).expanduser(), "auto" if in_bfloat16(device) else torch.float32
    # An adapter records this name, and must find its base from any folder.
    place = str(folder.resolve()) if folder.is_dir() else name
    try:
        if (folder / peft.utils.CONFIG_NAME).exists():
            base = peft.PeftConfig.from_pretrained(place).base_model_name_or_path
            frozen = transformers.AutoModelForCausalLM.from_pretrained(str(base), dtype=dtype)
            network: Any = peft.PeftModel.from_pretrained(frozen, place, is_trainable=True)
        else:
            network = transformers.AutoModelForCausalLM.from_pretrained(place, dtype=dtype)
        return Model(network, transformers.AutoTokenizer.from_pretrained(place))
    except (OSError, ValueError, ImportError) as error:
        raise NarrativeError(f"Cannot load the model {name}: {str(error).strip().splitlines()[0]}") from error


def with_lora(model: Model, rank: int, alpha: int) -> Model:
    """Add a LoRA adapter to a model, unless it has one."""
    if isinstance(model.network, peft.PeftModel):
        return model
    lora = peft.LoraConfig(r=rank, lora_alpha=alpha, target_modules="all-linear", task_type="CAUSAL_LM")
    return Model(peft.get_peft_model(model.network, lora), model.tokenizer)


def in_bfloat16(device: torch.device) -> bool:
    """Tell whether training on this device uses bfloat16."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported()
