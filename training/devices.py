"""Where torch computes, and from which seed."""

import random

import numpy as np
import torch

from narrative_assets.errors import NarrativeError
from training.settings import RunSettings


def choose_device(name: str = "auto") -> torch.device:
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
