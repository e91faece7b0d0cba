"""Lightning's bookkeeping around each hook, trimmed by means of its own extension points."""

import contextlib
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import Precision
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy

from bridge.runtime.data_parallel import DataParallelStrategy

_ONE_PROCESS = (SingleDeviceStrategy, DataParallelStrategy)
_NOTHING = contextlib.nullcontext()
_AROUND_A_STEP = ("on_before_backward", "on_after_backward", "on_before_optimizer_step")


class NoProfiler(PassThroughProfiler):
    """The stock one makes a generator for every hook of every callback."""

    def profile(self, action_name: str) -> Any:
        return _NOTHING


def _is_the_runtimes(callback: Callback) -> bool:
    return type(callback).__module__.startswith("bridge.runtime.")


def has_listener(trainer: Trainer, *hooks: str) -> bool:
    """Whether a callback of the user's has one of these hooks."""
    callbacks = vars(trainer)["callbacks"]
    users = (it for it in callbacks if not _is_the_runtimes(it))
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook)
        for callback in users
        for hook in hooks
    )


def is_unobserved(module: LightningModule) -> bool:
    """Whether Lightning would do nothing at all around a backward pass or an optimizer's step."""
    trainer = module.trainer
    return (
        type(trainer.strategy) in _ONE_PROCESS
        and type(trainer.precision_plugin) is Precision
        and type(vars(trainer)["profiler"]) in (NoProfiler, PassThroughProfiler)
        and not has_listener(trainer, *_AROUND_A_STEP)
        and all(
            getattr(getattr(module, it), "__func__", None) is getattr(LightningModule, it)
            for it in (*_AROUND_A_STEP, "backward", "manual_backward")
        )
    )


def counts_batches(module: LightningModule) -> bool:
    """False if the Trainer has no limit, callback or other rank that a step of several would upset.

    One of Lightning's steps takes as long as the training of a small model's batch.
    """
    trainer, settings = module.trainer, vars(module.trainer)
    limits = (repr(settings[f"limit_{it}_batches"]) for it in ("train", "val"))
    return not (
        type(trainer.strategy) in _ONE_PROCESS
        and type(trainer.precision_plugin) is Precision  # or loading would fall under its autocast
        and type(settings["profiler"]) is NoProfiler  # and so it is our own Trainer
        and all(it == "1.0" for it in limits)
        and all(map(_is_the_runtimes, settings["callbacks"]))
    )
