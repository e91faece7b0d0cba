"""Descriptions of the callbacks that train."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bridge.descriptions import Description


@dataclass(frozen=True, kw_only=True)
class Optimization(Description):
    """A callback that makes a backward pass, a step, or both."""

    batches_per_step: int = 1
    clip: Callable[..., Any] | None = None
