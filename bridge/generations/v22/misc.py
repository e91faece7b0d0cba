"""`catalyst.core.misc`: finding callbacks of a kind, and the sizes of loaders."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from torch.utils.data import BatchSampler

from bridge.generations.v22 import callback as kinds
from bridge.notices import notify
from bridge.runtime.events import sort_by_order
from bridge.utils.loaders import length_of, nominal_batch_size

_Kind = TypeVar("_Kind")

sort_callbacks_by_order = sort_by_order


def get_original_callback(callback: Any) -> Any:
    """The callback inside any wrappers."""
    is_wrapper = isinstance(callback, kinds.CallbackWrapper)
    return get_original_callback(callback.callback) if is_wrapper else callback


def callback_isinstance(callback: Any, class_or_tuple: Any) -> bool:
    return isinstance(get_original_callback(callback), class_or_tuple)


def has_callback(callbacks: Mapping[Any, Any], kind: type) -> bool:
    return any(callback_isinstance(callback, kind) for callback in callbacks.values())


def callbacks_of_kind(callbacks: Mapping[Any, Any], kind: type[_Kind]) -> list[_Kind]:
    """Without their wrappers, in running order."""
    return [it for it in map(get_original_callback, callbacks.values()) if isinstance(it, kind)]


def is_str_intersections(origin_string: str, strings: Iterable[str]) -> bool:
    return any(part in origin_string for part in strings)


def get_loader_batch_size(loader: Any) -> int:
    """0 for a loader that does not say."""
    return nominal_batch_size(loader) or 0


def get_loader_num_samples(loader: Any) -> int:
    """The dataset's length, whatever the sampler draws; with a custom batch sampler, its yield."""
    if isinstance(getattr(loader, "batch_sampler", None), BatchSampler):
        return length_of(loader.dataset) or 0
    return (length_of(loader) or 0) * get_loader_batch_size(loader)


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
    jobs = [job for it, kind, job in needs if it is not None and not has_callback(callbacks, kind)]
    if jobs:
        notify(f"no callback is there to {', '.join(jobs)}; the runner's own code must")
