"""Devices in 19.x, and in 20.x up to 20.10.1."""

import os
from collections import OrderedDict
from typing import Any

import numpy as np
import torch

from bridge.errors import UsageError
from bridge.utils import cluster, devices

_PORT = "31026"  # Catalyst's 424242, as the PyTorch of its time wrapped it


def is_dict_of_tensors(batch: Any) -> bool:
    """The usual batch, which needs no walk through nested containers."""
    return type(batch) is dict and set(map(type, batch.values())) == {torch.Tensor}


def any2device(value: Any, device: devices.Device) -> Any:
    """Move the tensors and arrays in nested containers. Arrays become floats; modules stay put."""
    if is_dict_of_tensors(value):
        return {key: devices.move_tensor(tensor, device) for key, tensor in value.items()}

    def move(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return torch.as_tensor(leaf, dtype=torch.get_default_dtype()).to(device)
        return devices.move_tensor(leaf, device) if isinstance(leaf, torch.Tensor) else leaf

    return devices.map_leaves(value, move)


def tensors2device(value: Any, device: devices.Device) -> Any:
    """`any2device` before it touched arrays."""
    if isinstance(value, torch.Tensor):
        return devices.move_tensor(value, device)
    return devices.map_items(value, lambda item: tensors2device(item, device), lambda leaf: leaf)


def prepare_cudnn(deterministic: bool | None = None, benchmark: bool | None = None) -> None:
    """Set cuDNN's flags. Unlike in later releases, `deterministic` is off by default."""
    if deterministic is None:
        deterministic = os.environ.get("CUDNN_DETERMINISTIC") == "True"
    devices.prepare_cudnn(deterministic, benchmark)


def get_distributed_params() -> OrderedDict[str, Any]:
    """The ranks and the master's address, without a random draw."""
    return cluster.describe_ranks(_PORT)


def get_available_gpus() -> list[int | str]:
    """The indices of the visible GPUs. One that is listed by its UUID stays text."""
    return [int(gpu) if str(gpu).strip().isdigit() else gpu for gpu in devices.get_available_gpus()]


def assert_fp16_available() -> None:
    """Half precision is torch's own here, so it takes cuDNN but not Apex."""
    if not torch.backends.cudnn.enabled:
        raise UsageError("fp16 needs cuDNN", fix="set torch.backends.cudnn.enabled = True")
