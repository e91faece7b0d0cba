"""Devices in the last releases of 20.x."""

from typing import Any

from torch import nn

from bridge.generations.experiments.devices import is_dict_of_tensors
from bridge.utils import devices


def any2device(value: Any, device: devices.Device) -> Any:
    """Move the tensors and arrays in nested containers. Modules stay put."""
    if is_dict_of_tensors(value):
        return {key: devices.move_tensor(tensor, device) for key, tensor in value.items()}

    def move(leaf: Any) -> Any:
        return leaf if isinstance(leaf, nn.Module) else devices.any2device(leaf, device)

    return devices.map_leaves(value, move)
