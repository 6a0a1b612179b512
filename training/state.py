"""The state of torch: its device and seed, and what a loop needs to resume, saved without pickle."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from narrative_assets.errors import NarrativeError
from training.settings import RunSettings

STATE_FILE = "state.safetensors"


def choose_device(name: str = "auto") -> torch.device:
    """Return the device of that name. `auto` is the accelerator if there is one, or else the CPU."""
    present = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return present or torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise NarrativeError(f"There is no device called {name}. Try auto, cpu or cuda.") from None
    missing = present is None or device.type != present.type or (device.index or 0) >= torch.accelerator.device_count()
    if device.type != "cpu" and missing:
        raise NarrativeError(f"This machine has no {name} device. Set device to auto or cpu.")
    return device


def set_up(settings: RunSettings) -> torch.device:
    """Apply the run's threads and seed, and choose its device."""
    if settings.threads:
        torch.set_num_threads(settings.threads)
    random.seed(settings.seed)
    np.random.seed(settings.seed)
    torch.manual_seed(settings.seed)
    return choose_device(settings.device)


def save_state(path: Path, state: Any) -> None:
    """Save any nest of dicts, lists, tuples, tensors, numpy arrays and JSON's scalars as safetensors."""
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
    """Read what `save_state` wrote."""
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
    """Load a safetensors file into the network."""
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise NarrativeError(f"Cannot read {path} ({error}). Restore it from a copy.") from None


def random_state(device: torch.device) -> dict[str, Any]:
    """Return the state of the global random generators. A loop saves those that it made itself beside it."""
    state = {"python": random.getstate(), "numpy": np.random.get_state(), "cpu": torch.get_rng_state()}
    if device.type != "cpu":
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def restore_random_state(state: dict[str, Any], device: torch.device) -> None:
    """Set the global random generators to what `random_state` returned."""
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)
