"""Optimizer state, random state and whatever else a loop needs to go on, saved without pickle."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from narrative_assets.errors import NarrativeError

STATE_FILE = "state.safetensors"


def save_state(path: Path, state: Any) -> None:
    """`state` is any nest of dicts, lists, tuples, tensors, numpy arrays and JSON's scalars."""
    tensors: dict[str, torch.Tensor] = {}

    def packed(value: Any) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            name, is_tensor = str(len(tensors)), isinstance(value, torch.Tensor)
            tensors[name] = (value if isinstance(value, torch.Tensor) else torch.tensor(value)).detach().cpu().clone()
            return {"tensor" if is_tensor else "array": name}
        if isinstance(value, dict):
            return {"dict": [[packed(key), packed(inner)] for key, inner in value.items()]}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": [packed(inner) for inner in value]}
        return value.item() if isinstance(value, np.generic) else value

    outline = json.dumps(packed(state))
    # A tensor, since safetensors limits the size of its header.
    tensors["outline"] = torch.frombuffer(bytearray(outline.encode()), dtype=torch.uint8)
    try:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)
    except SafetensorError as error:
        raise NarrativeError(f"Cannot write {path}: {error}.") from error


def load_state(path: Path) -> Any:
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
    except (OSError, SafetensorError) as error:
        raise NarrativeError(f"Cannot read {path} ({error}). Restore it, or train again with --restart.") from None

    def unpacked(value: Any) -> Any:
        match value:
            case {"tensor": name}:
                return tensors[name]
            case {"array": name}:
                return tensors[name].numpy()
            case {"dict": pairs}:
                return {unpacked(key): unpacked(inner) for key, inner in pairs}
            case {"list": items}:
                return [unpacked(inner) for inner in items]
            case {"tuple": items}:
                return tuple(unpacked(inner) for inner in items)
        return value

    return unpacked(json.loads(tensors["outline"].numpy().tobytes()))


def load_weights(network: torch.nn.Module, path: Path) -> None:
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise NarrativeError(f"Cannot read {path} ({error}). Restore it from a copy.") from None


def random_state(device: torch.device) -> dict[str, Any]:
    """The state of the global generators. A loop saves those that it made itself beside it."""
    state = {"python": random.getstate(), "numpy": np.random.get_state(), "cpu": torch.get_rng_state()}
    return (
        state if device.type == "cpu" else state | {device.type: torch.get_device_module(device).get_rng_state(device)}
    )


def restore_random_state(state: dict[str, Any], device: torch.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)
