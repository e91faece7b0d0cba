"""The sizes of a loader. Any iterable can be a loader, so each size may be unknown."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch.utils.data import DistributedSampler


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


def nominal_batch_size(loader: Any) -> int | None:
    """Return the batch size that the loader or its batch sampler was given."""
    batch_sampler = getattr(loader, "batch_sampler", None)
    return getattr(batch_sampler, "batch_size", None) or getattr(loader, "batch_size", None)


def measured_batch_size(batch: Any) -> int | None:
    """Return the length of a batch's first value, or failing that of the first that has one."""
    if type(batch) is dict or isinstance(batch, Mapping):
        values = batch.values()
    elif isinstance(batch, list | tuple):
        values = batch  # type: ignore[assignment]
    elif hasattr(batch, "shape"):
        # Catalyst takes `len(batch[0])` here too, and weighs its means by that.
        return next(iter(batch.shape[1:2] or batch.shape[:1]), None)
    else:
        values = getattr(batch, "__dict__", {}).values()
    for value in values:
        if type(value) is Tensor and (shape := value.shape):  # its `len` is slow
            return shape[0]
        if (length := length_of(value)) is not None:
            return length
    return None


def set_sampler_epoch(loader: Any, epoch: int) -> None:
    """Set the epoch of a `DistributedSampler`. Catalyst did this for no other sampler."""
    sampler = getattr(loader, "sampler", None)
    if isinstance(sampler, DistributedSampler):
        sampler.set_epoch(epoch)
