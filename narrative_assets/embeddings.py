"""Sentence embeddings from a small Hugging Face model, which is loaded at the first text."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from narrative_assets.errors import NarrativeError

INSTALL_HINT = "in the project's folder, pip install '.[embeddings]'"
# The length that these models were trained on.
TOKENS = 128
_TEXTS_AT_ONCE = 16


def is_installed() -> bool:
    """Say whether the `embeddings` extra is there."""
    return all(find_spec(package) is not None for package in ("torch", "transformers"))


def embed(texts: Sequence[str], name: str) -> NDArray[np.float32]:
    """Give the sum of each text's token embeddings, whose direction is how these models are meant to be read."""
    tokenizer, model = load_model(name)
    import torch

    # Texts of like length go together, so that little of a batch is padding.
    order, sums = sorted(range(len(texts)), key=lambda n: len(texts[n])), []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        some = [texts[n] for n in order[start : start + _TEXTS_AT_ONCE]]
        tokens = tokenizer(some, padding=True, truncation=True, max_length=TOKENS, return_tensors="pt")
        with torch.inference_mode():
            sums.append((model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1).numpy())
    vectors: NDArray[np.float32] = np.concatenate(sums)[np.argsort(order)]
    return vectors


@cache
def load_model(name: str) -> tuple[Any, Any]:
    """Load a tokenizer and a model. Once they are in the cache, this asks no server."""
    if not is_installed():
        raise NarrativeError(f"The model {name} needs an extra: {INSTALL_HINT}.")
    import transformers

    library: Any = transformers
    library.logging.disable_progress_bar()

    def loaded(**options: bool) -> tuple[Any, Any]:
        tokenizer = library.AutoTokenizer.from_pretrained(name, **options)
        return tokenizer, library.AutoModel.from_pretrained(name, **options)

    try:
        try:
            return loaded(local_files_only=True)
        except (OSError, ValueError):
            return loaded()
    except (OSError, ValueError) as error:
        raise NarrativeError(f"Cannot load {name} ({str(error).strip().splitlines()[0]}).") from error
