"""Choosing a device and moving nested batches to it."""

import contextlib
import copy
import itertools
import os
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bridge.utils.arrays import structed2dict

Device = str | torch.device
_CPU = ("cpu", torch.device("cpu"))


def get_device() -> torch.device:
    """Return CUDA if there is any, else the CPU."""
    return torch.device("cuda") if torch.cuda.is_available() else torch.device("cpu")


def get_available_gpus() -> list[Any]:
    """Return the entries of `CUDA_VISIBLE_DEVICES` as text, or else the indices of all GPUs."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return list(range(torch.cuda.device_count()))
    entries = filter(None, listed.split(","))
    return list(itertools.takewhile(lambda entry: entry.strip() != "-1", entries))


def map_leaves(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert what a batch holds. Plain tuples become lists, and structured arrays dicts."""
    if type(value) is torch.Tensor:
        return convert(value)
    if type(value) is dict:
        return {key: map_leaves(item, convert) for key, item in value.items()}
    value = structed2dict(value)
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biufc":
        return value  # no tensor holds texts, dates or objects
    return map_items(value, lambda item: map_leaves(item, convert), convert)


def map_items(value: Any, on_item: Callable[[Any], Any], otherwise: Callable[[Any], Any]) -> Any:
    """Map a container's items. A type that names its items, such as a namedtuple, is kept."""
    if isinstance(value, dict):
        mapping = {} if type(value) in (dict, OrderedDict) else _writable_copy(value)
        for key, item in value.items():
            mapping[key] = on_item(item)
        return mapping
    if isinstance(value, list | tuple):
        items = [on_item(item) for item in value]
        return getattr(value, "_make", list)(items)
    return otherwise(value)


def _writable_copy(mapping: dict[Any, Any]) -> dict[Any, Any]:
    with contextlib.suppress(Exception):  # it is read-only, or its `__getattr__` breaks `copy`
        twin = copy.copy(mapping)
        for key in list(mapping)[:1]:
            twin[key] = mapping[key]
        return twin
    return {}


def move_tensor(tensor: torch.Tensor, device: Device) -> torch.Tensor:
    """Copy without waiting, except to the CPU, where the copy could be read before it is done."""
    if tensor.is_cpu and device in _CPU:
        return tensor
    to_cpu = device is not None and str(device).startswith("cpu")
    return tensor.to(device, non_blocking=not to_cpu)


def any2device(value: Any, device: Device) -> Any:
    """Move the tensors, arrays and modules in nested containers. Arrays keep their dtype."""
    if type(value) is dict and set(map(type, value.values())) == {torch.Tensor}:  # the usual batch
        return {key: move_tensor(tensor, device) for key, tensor in value.items()}

    def move(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return move_tensor(leaf, device)
        if isinstance(leaf, np.ndarray):
            return torch.tensor(leaf, device=device)
        return leaf.to(device) if isinstance(leaf, torch.nn.Module) else leaf

    return map_leaves(value, move)


def prepare_cudnn(deterministic: bool | None = None, benchmark: bool | None = None) -> None:
    """Set cuDNN's flags. One that is not given is read from `CUDNN_<FLAG>`, and defaults to on."""
    if not torch.cuda.is_available():
        return
    for flag, value in {"deterministic": deterministic, "benchmark": benchmark}.items():
        by_default = os.environ.get(f"CUDNN_{flag.upper()}", "True") == "True"
        setattr(torch.backends.cudnn, flag, by_default if value is None else value)
