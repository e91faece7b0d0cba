"""Metric values as Python floats."""

import math
import sys
from collections.abc import Mapping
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
