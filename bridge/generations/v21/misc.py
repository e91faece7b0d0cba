"""`catalyst.core.misc`: choosing among callbacks, and the sizes of loaders."""

from collections.abc import Mapping
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import BatchSampler

from bridge.base.distributed import get_rank
from bridge.generations.runners.misc import (
    get_loader_batch_size,
    get_loader_num_samples,
    has_callback,
)
from bridge.generations.v21 import callback as kinds
from bridge.generations.v21.release import quirks
from bridge.utils.loaders import length_of

_DRIVERS = {
    "criterion": (nn.Module, kinds.ICriterionCallback),
    "optimizer": (Optimizer, kinds.IOptimizerCallback),
    "scheduler": (LRScheduler, kinds.ISchedulerCallback),
}


def undriven(callbacks: Mapping[Any, Any], **components: Any) -> list[str]:
    """The single criterion, optimizer and scheduler that have no callback of their kind."""
    return [
        name
        for name, (single, kind) in _DRIVERS.items()
        if isinstance(components[name], single) and not has_callback(callbacks, kind)
    ]


def filter_callbacks_by_node(callbacks: Mapping[Any, Any]) -> Any:
    """Those that run in this process. One that runs alone runs them all."""
    if get_rank() < 0:
        return callbacks
    elsewhere = kinds.CallbackNode.worker if get_rank() == 0 else kinds.CallbackNode.master
    return {name: callback for name, callback in callbacks.items() if callback.node != elsewhere}


def sample_count(loader: Any) -> int:
    """`loader_sample_len`: mostly the dataset's length, whatever the sampler draws."""
    if not quirks().sample_count_follows_loader:
        return length_of(getattr(loader, "dataset", None)) or 0
    count = get_loader_num_samples(loader)
    if isinstance(getattr(loader, "batch_sampler", None), BatchSampler) and loader.drop_last:
        return count - count % get_loader_batch_size(loader)
    return count
