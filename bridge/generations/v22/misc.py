"""`catalyst.core.misc`, of which most is shared with 21.x."""

from collections.abc import Iterable, Mapping
from typing import Any

from bridge.callbacks.wrapping import callback_isinstance, get_original_callback
from bridge.generations.runners.misc import (
    callbacks_of_kind,
    get_loader_batch_size,
    get_loader_num_samples,
    has_callback,
    sort_callbacks_by_order,
)
from bridge.generations.v22 import callback as kinds
from bridge.notices import notify

__all__ = [
    "callback_isinstance",
    "callbacks_of_kind",
    "check_callbacks",
    "get_loader_batch_size",
    "get_loader_num_samples",
    "get_original_callback",
    "has_callback",
    "is_str_intersections",
    "sort_callbacks_by_order",
]


def is_str_intersections(origin_string: str, strings: Iterable[str]) -> bool:
    return any(part in origin_string for part in strings)


def check_callbacks(
    callbacks: Mapping[Any, Any],
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
) -> None:
    """Point out components that only the runner's own code can be driving."""
    needs = [
        (criterion, kinds.ICriterionCallback, "compute the loss"),
        (optimizer, kinds.IBackwardCallback, "call backward"),
        (optimizer, kinds.IOptimizerCallback, "step the optimizer"),
        (scheduler, kinds.ISchedulerCallback, "step the scheduler"),
    ]
    jobs = [
        job for part, kind, job in needs if part is not None and not has_callback(callbacks, kind)
    ]
    if jobs:
        notify(f"no callback is there to {', '.join(jobs)}; the runner's own code must")
