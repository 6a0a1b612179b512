"""Estimates the memory that training a transformer takes, and refuses a device that is too small.

The formulas count the tensors of a decoder with gated feed-forward blocks and fused attention, as Llama and Qwen are.
Only the functions that look at a device import torch.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter

from msgspec import Struct

from narrative_assets.errors import NarrativeError

GIB = 2**30
# What no tensor accounts for: the allocator's gaps, and the driver's context with its kernels. Neither is measured.
_SLACK, _CONTEXT = 1.1, GIB
# TRL scores at most this many positions against this much of the vocabulary at once.
TILE = (4096, 32_768)


class Dimensions(Struct, frozen=True, kw_only=True):
    """A transformer's sizes. `queries` and `keys` are the widths of all heads together.

    `adapter` is the number of weights that each rank of LoRA adds.
    """

    weights: int
    layers: int
    width: int
    hidden: int
    queries: int
    keys: int
    vocabulary: int
    adapter: int = 0
    context: int = sys.maxsize


class Method(Struct, frozen=True, kw_only=True):
    """How a model is trained. Rank 0 trains all its weights, which then stay in float32.

    `autocast` is mixed precision, and `tiled` is TRL's loss, which never holds all logits.
    """

    rank: int = 0
    bfloat16: bool = False
    autocast: bool = False
    checkpointing: bool = False
    tiled: bool = False

    @property
    def weight_size(self) -> int:
        """The bytes of one of the model's own weights."""
        return 2 if self.bfloat16 and self.rank else 4

    @property
    def activation_size(self) -> int:
        """The bytes of one number that a linear layer gives."""
        return 2 if self.bfloat16 and self.autocast else self.weight_size


class Need(Struct, frozen=True):
    """The peak of a stage's tensors in bytes, and a sentence that says how to lower it."""

    stage: str
    tensors: int
    advice: str

    @property
    def total(self) -> int:
        """The memory that a device must have for it."""
        return int(self.tensors * _SLACK) + _CONTEXT


def lower(settings: Mapping[str, int], otherwise: str) -> str:
    """Advise lowering those of the settings that are above 1, or else doing something other."""
    named = [f"{name} ({value:,})" for name, value in settings.items() if value > 1]
    return f"Lower {' or '.join(named)}, or {otherwise}." if named else f"{otherwise[0].upper()}{otherwise[1:]}."


def plain_dimensions(layers: int, width: int, hidden: int, vocabulary: int) -> Dimensions:
    """Return the sizes of a transformer that has no Hugging Face config."""
    weights = layers * width * (4 * width + 3 * hidden) + 2 * vocabulary * width
    return Dimensions(
        weights=weights, layers=layers, width=width, hidden=hidden, queries=width, keys=width, vocabulary=vocabulary
    )


def trained_weights(model: Dimensions, method: Method) -> int:
    """Count the weights that are trained."""
    return method.rank * model.adapter or model.weights


def weight_bytes(model: Dimensions, method: Method) -> int:
    """Estimate the weights, with the adapter's."""
    return model.weights * method.weight_size + 4 * method.rank * model.adapter


def state_bytes(model: Dimensions, method: Method) -> int:
    """Estimate what stays between steps: the weights, their gradients and Adam's two moments."""
    return weight_bytes(model, method) + 12 * trained_weights(model, method)


def pass_bytes(model: Dimensions, method: Method, sequences: int, tokens: int, scored: int | None = None) -> int:
    """Estimate a forward and backward pass, beyond `state_bytes`. Only the last `scored` tokens get logits."""
    size, positions = method.activation_size, sequences * tokens
    width, hidden, queries = model.width, model.hidden, model.queries
    # Linear layers and attention keep their inputs. Norms keep theirs in float32, and their results too if trained.
    kept = size * 4 * (queries + hidden) + 4 * (2 * width + queries + model.keys) * (1 if method.rank else 2)
    # Each linear layer that casts its input keeps a copy of its own. Without autocast, LoRA casts it up to float32.
    kept += (5 * width + queries + hidden) * (2 if method.autocast else 4) if size == 2 else 4 * 2 * width
    mask = sequences * tokens**2
    layer = positions * kept + mask * size
    gradients = positions * 4 * (2 * hidden + 2 * width)
    if method.tiled:
        # The buffer has a tile's full width. Off a GPU, working on it takes seven more in float32.
        logits = min(positions, TILE[0]) * (TILE[1] * size + min(model.vocabulary, TILE[1]) * 28)
    else:
        logits = sequences * (scored or tokens) * model.vocabulary * (size + 8)
    if method.checkpointing:
        # Only each layer's input is kept. A layer is computed again after the logits have gone.
        activations = (model.layers + 3) * positions * width * method.weight_size + max(layer + gradients, logits)
    else:
        activations = model.layers * layer + max(gradients, logits)
    cast_weights = 2 * model.weights if size < method.weight_size else 0
    return activations + mask + cast_weights


def cache_bytes(model: Dimensions, method: Method, tokens: int) -> int:
    """Estimate the keys and values of that many tokens."""
    return tokens * 2 * model.layers * model.keys * method.weight_size


def sampling_bytes(model: Dimensions, method: Method, sequences: int, prompt: int, tokens: int) -> int:
    """Estimate writing sequences of up to `tokens` at once, each with its prompt, beyond the weights."""
    size = method.weight_size
    # The layer at work copies its cache to extend it, and repeats its keys and values for every head.
    at_the_end = cache_bytes(model, method, tokens) + tokens * 2 * (model.keys + model.queries) * size
    # LoRA works in float32.
    reading = prompt * (4 if method.rank else size) * 4 * (model.hidden + model.width) + prompt**2 * (size + 1)
    return sequences * (max(at_the_end, cache_bytes(model, method, prompt) + reading) + 16 * model.vocabulary)


def in_bfloat16(device: str) -> bool:
    """Tell whether training on this device uses bfloat16. A card that only emulates it does not."""
    import torch

    if torch.device(device).type != "cuda":
        return False
    with torch.cuda.device(device):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))


def capacity(device: str) -> int:
    """Return all the memory of a device. What is free now says little, since a run may wait for its turn."""
    import torch

    kind = torch.device(device).type
    if kind == "cpu":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if kind == "mps":
        return int(torch.mps.recommended_max_memory())
    return int(torch.get_device_module(kind).get_device_properties(device).total_memory)


def require_memory(needs: Sequence[Need], device: str) -> None:
    """Fail if the largest need does not fit the device."""
    if needs and (largest := max(needs, key=attrgetter("total"))).total > (present := capacity(device)):
        raise NarrativeError(
            f"Not enough memory: {largest.stage} needs about {largest.total / GIB:.1f} GiB, and {device} has "
            f"{present / GIB:.1f}. {largest.advice} --memory shows each stage, and check_memory=false tries anyway."
        )


@contextmanager
def explaining_exhaustion() -> Iterator[None]:
    """Turn torch's error for a full device into one line."""
    try:
        yield
    except RuntimeError as error:
        if "torch" in sys.modules and isinstance(error, sys.modules["torch"].OutOfMemoryError):
            raise NarrativeError(
                "The device ran out of memory. End other programs that use it, or add --memory to see what to lower."
            ) from error
        raise
