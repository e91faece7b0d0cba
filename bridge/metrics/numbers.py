"""Reading metric values back from their device."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bridge.base.numbers import as_number
from bridge.errors import UsageError


def as_float(value: Any) -> float:
    """Read one number, without touching its graph."""
    return float(value.item() if isinstance(value, (Tensor, np.ndarray)) else value)


def as_floats(metrics: Mapping[Any, Any]) -> dict[Any, float]:
    """Each value as a float. Like tensors share a read, since every read waits for the device."""
    numbers = dict(metrics)
    alike: dict[tuple[torch.device, int], list[Any]] = {}
    for name, value in metrics.items():
        if type(value) is float:
            continue
        if type(value) is Tensor and value.dtype is torch.float32 and value.numel() == 1:
            alike.setdefault((value.device, value.ndim), []).append(name)
        elif (number := as_number(value)) is not None:
            numbers[name] = number
        else:
            raise UsageError(f"the batch metric `{name}` must be one number, not {value!r}")
    for names in alike.values():
        if len(names) == 1:
            numbers[names[0]] = numbers[names[0]].item()
        else:
            together = torch.stack([numbers[name] for name in names])
            numbers.update(zip(names, together.flatten().tolist(), strict=True))
    return numbers
