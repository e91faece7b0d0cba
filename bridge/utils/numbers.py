"""Metric values as Python floats."""

import math
import sys
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch

from bridge.errors import UsageError


def as_number(value: Any) -> float | None:
    """A number, or a tensor or array with one element, as a float; None for anything else."""
    if isinstance(value, torch.Tensor):
        value = value.item() if value.numel() == 1 else None
    elif isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 else None
    return float(value) if isinstance(value, float | int | Real) else None


def read_numbers(values: Sequence[Any]) -> list[float | None]:
    """`as_number` of each, with one read of the device for all tensors of a type."""
    numbers: list[Any] = list(values)
    alike: dict[Any, list[int]] = {}
    for index, value in enumerate(values):
        if type(value) is torch.Tensor and value.numel() == 1 and not value.is_complex():
            alike.setdefault((value.device, value.dtype, value.shape), []).append(index)
        elif type(value) is not float:
            numbers[index] = as_number(value)
    for indices in alike.values():
        with torch.no_grad():
            read = torch.stack([values[it] for it in indices]).flatten().tolist()
        for index, number in zip(indices, read, strict=True):
            numbers[index] = float(number)
    return numbers


def numeric_items(metrics: Mapping[Any, Any]) -> dict[str, float]:
    """The metrics that are single numbers."""
    numbers = ((str(name), as_number(value)) for name, value in metrics.items())
    return {name: number for name, number in numbers if number is not None}


def epochs_until(end: float, position: int) -> int:
    """The turns of `while position < end`, whose end may be a fraction or infinite."""
    return max(math.ceil(min(end, sys.maxsize)) - position, 0)


def as_epochs(value: Any) -> int:
    """Parameter searches give NumPy integers, and floats such as 2.0."""
    if isinstance(value, int):
        return value
    number = as_number(value)
    if number is None or not number.is_integer():
        raise UsageError(f"`num_epochs` must be a whole number, not {value!r}")
    return int(number)
