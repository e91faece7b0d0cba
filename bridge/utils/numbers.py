"""Metric values as Python floats."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch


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
