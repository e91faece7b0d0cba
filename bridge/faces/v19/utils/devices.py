"""Devices in 19.x."""

from typing import Any

import numpy as np
import torch

from bridge.errors import UsageError
from bridge.utils import devices


def any2device(value: Any, device: devices.Device) -> Any:
    """Move the tensors and arrays in nested containers. Arrays become floats; modules stay put."""

    def move(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return torch.as_tensor(leaf, dtype=torch.get_default_dtype()).to(device)
        return devices.move_tensor(leaf, device) if isinstance(leaf, torch.Tensor) else leaf

    return devices.map_leaves(value, move)


def get_available_gpus() -> list[int | str]:
    """The indices of the visible GPUs. One that is listed by its UUID stays text."""
    return [int(gpu) if str(gpu).strip().isdigit() else gpu for gpu in devices.get_available_gpus()]


def assert_fp16_available() -> None:
    """Half precision is torch's own here, so it takes cuDNN but not Apex."""
    if not torch.backends.cudnn.enabled:
        raise UsageError("fp16 needs cuDNN", fix="set torch.backends.cudnn.enabled = True")
