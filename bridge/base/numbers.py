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
    """Return a number, or a tensor or array of one element, as a float; otherwise None."""
    if isinstance(value, torch.Tensor):
        value = value.item() if value.numel() == 1 else None
    elif isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 else None
    return float(value) if isinstance(value, float | int | Real) else None


def numeric_items(metrics: Mapping[Any, Any]) -> dict[str, float]:
    """Return the metrics that are single numbers."""
    numbers = ((str(name), as_number(value)) for name, value in metrics.items())
    return {name: number for name, number in numbers if number is not None}


def epochs_until(end: float, position: int) -> int:
    """Count the iterations of `while position < end`, where `end` may be fractional or infinite."""
    return max(math.ceil(min(end, sys.maxsize)) - position, 0)


def as_epochs(value: Any) -> int:
    """Return an int, also for the NumPy integers and whole floats that parameter searches give."""
    if isinstance(value, int):
        return value
    number = as_number(value)
    if number is None or not number.is_integer():
        raise UsageError(f"`num_epochs` must be a whole number, not {value!r}")
    return int(number)
