"""Work of Lightning's that is left out where nothing could notice.

Its bookkeeping for a step takes as long as the training of a small model's batch. So one of its
steps may run several batches, and backward passes and optimizer steps may skip hooks that nobody
has. The numbers are the same either way.
"""

import contextlib
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import Precision
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy

from bridge.runtime import internals
from bridge.runtime.data_parallel import DataParallelStrategy

MOST_BATCHES_PER_STEP = 64

_ONE_PROCESS = (SingleDeviceStrategy, DataParallelStrategy)
_NO_CONTEXT = contextlib.nullcontext()
_BACKWARD_HOOKS = ("on_before_backward", "on_after_backward")
_BATCH_END_HOOKS = ("on_train_batch_end", "on_validation_batch_end", "on_test_batch_end")


class RuntimeCallback(Callback):
    """One of bridge's own Lightning callbacks, which bear the short cuts."""


class NoProfiler(PassThroughProfiler):
    """The stock one makes a generator for every hook of every callback."""

    def profile(self, action_name: str) -> Any:
        return _NO_CONTEXT


def _users_callbacks(trainer: Trainer) -> list[Callback]:
    callbacks = internals.callbacks_of(trainer)
    return [callback for callback in callbacks if not isinstance(callback, RuntimeCallback)]


def _overrides(listener: Any, base: type, hooks: tuple[str, ...]) -> bool:
    functions = (getattr(getattr(listener, hook), "__func__", None) for hook in hooks)
    return any(own is not getattr(base, hook) for own, hook in zip(functions, hooks, strict=True))


def _has_listener(trainer: Trainer, *hooks: str) -> bool:
    return any(_overrides(callback, Callback, hooks) for callback in _users_callbacks(trainer))


def has_backward_hooks(module: LightningModule) -> bool:
    is_in_module = _overrides(module, LightningModule, _BACKWARD_HOOKS)
    return is_in_module or _has_listener(module.trainer, *_BACKWARD_HOOKS)


def reads_step_outputs(trainer: Trainer) -> bool:
    return _has_listener(trainer, *_BATCH_END_HOOKS)


def _is_one_process_in_full_precision(trainer: Trainer) -> bool:
    return type(trainer.strategy) in _ONE_PROCESS and type(trainer.precision_plugin) is Precision


def may_skip_hooks(module: LightningModule) -> bool:
    """Whether Lightning would do nothing at all around a backward pass or an optimizer's step."""
    trainer, step_hook = module.trainer, "on_before_optimizer_step"
    return (
        _is_one_process_in_full_precision(trainer)
        and type(internals.setting_of(trainer, "profiler")) in (NoProfiler, PassThroughProfiler)
        and not has_backward_hooks(module)
        and not _has_listener(trainer, step_hook)
        and not _overrides(module, LightningModule, (step_hook, "backward", "manual_backward"))
    )


def may_group_batches(trainer: Trainer) -> bool:
    """Whether no limit, callback or other rank counts Lightning's steps."""
    return (
        _is_one_process_in_full_precision(trainer)  # or loading would fall under its autocast
        and type(internals.setting_of(trainer, "profiler")) is NoProfiler  # so the Trainer is ours
        and not any(limits_batches(trainer, loop) for loop in ("train", "val"))
        and not _users_callbacks(trainer)
    )


def limits_batches(trainer: Trainer, loop: str) -> bool:
    """`loop` is "train", "val" or "test". The integer 1 is a limit, and the float is none."""
    return repr(internals.setting_of(trainer, f"limit_{loop}_batches")) != "1.0"
