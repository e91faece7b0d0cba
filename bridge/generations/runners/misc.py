"""Finding callbacks of a kind, and the sizes of loaders."""

from collections.abc import Mapping
from typing import Any, TypeVar

from torch.utils.data import BatchSampler

from bridge.callbacks.wrapping import callback_isinstance, get_original_callback
from bridge.runtime.events import sort_by_order
from bridge.utils.loaders import length_of, nominal_batch_size

_Kind = TypeVar("_Kind")

sort_callbacks_by_order = sort_by_order


def has_callback(callbacks: Mapping[Any, Any], kind: type) -> bool:
    return any(callback_isinstance(callback, kind) for callback in callbacks.values())


def callbacks_of_kind(callbacks: Mapping[Any, Any], kind: type[_Kind]) -> list[_Kind]:
    """Without their wrappers, in running order."""
    originals = map(get_original_callback, callbacks.values())
    return [callback for callback in originals if isinstance(callback, kind)]


def get_loader_batch_size(loader: Any) -> int:
    """0 for a loader that does not say."""
    return nominal_batch_size(loader) or 0


def get_loader_num_samples(loader: Any) -> int:
    """The dataset's length, whatever the sampler draws; with a custom batch sampler, its yield."""
    if isinstance(getattr(loader, "batch_sampler", None), BatchSampler):
        return length_of(loader.dataset) or 0
    return (length_of(loader) or 0) * get_loader_batch_size(loader)
