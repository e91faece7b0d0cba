"""Whether a schedule lasts a 19.x stage, which steps it on validation batches too."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from torch.optim import lr_scheduler

from bridge.base.introspection import is_ours
from bridge.generations.experiments.callbacks.stopping import EarlyStopping
from bridge.utils.loaders import length_of

# Catalyst asked these for a rate, or stepped them without a score, and failed on the first batch.
_NEVER_RAN = (
    lr_scheduler.SequentialLR,
    lr_scheduler.ChainedScheduler,
    lr_scheduler.ReduceLROnPlateau,
)


def never_ran(scheduler: Any) -> bool:
    return type(scheduler) in _NEVER_RAN


def runs_out(scheduler: Any, loaders: Mapping[str, Any], epochs: int) -> bool:
    """Of torch's schedulers, only `OneCycleLR` refuses to step past its end."""
    if not isinstance(scheduler, lr_scheduler.OneCycleLR):
        return False
    lengths = map(length_of, loaders.values())
    batches = sum(math.inf if length is None else length for length in lengths)
    return scheduler.last_epoch + epochs * batches > scheduler.total_steps


def has_ended(scheduler: lr_scheduler.OneCycleLR) -> bool:
    return scheduler.last_epoch >= scheduler.total_steps


def set_final_rates(optimizer: Any) -> None:
    """The last step that `OneCycleLR` allows goes past its final rate, even below zero."""
    for group in optimizer.param_groups:
        group["lr"] = group["min_lr"]


def may_stop_early(callbacks: Iterable[Any]) -> bool:
    """Whether one is Catalyst's early stopping, or has a user's method that sets `early_stop`."""
    return any(
        isinstance(callback, EarlyStopping) or any(map(_names_stop, type(callback).__mro__))
        for callback in callbacks
    )


def _names_stop(kind: type) -> bool:
    codes = (getattr(member, "__code__", None) for member in vars(kind).values())
    return not is_ours(kind) and any(code and "early_stop" in code.co_names for code in codes)
