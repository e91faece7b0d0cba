"""Callbacks that decide which loaders, batches and other callbacks run."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bridge.generations.v21.callback import Callback, CallbackWrapper, PerStage
from bridge.generations.v22.callbacks import flow as v22

Loaders = str | Sequence[str] | Mapping[str, int | Sequence[int]]
Filter = Callable[[str, int, str], bool]


def _in_any_stage(gate: Callable[[int, str], bool], stage: str, epoch: int, loader: str) -> bool:
    return gate(epoch, loader)


class ControlFlowCallback(v22.ControlFlowCallbackWrapper, CallbackWrapper):
    """Turns a callback on and off for loaders and epochs. A stage's own events always pass."""

    _filter_arguments = ("stage", "epoch", "loader")
    filter_fn: Any

    def __init__(
        self,
        base_callback: Callback,
        epochs: Any = None,
        ignore_epochs: Any = None,
        loaders: Loaders | None = None,
        ignore_loaders: Loaders | None = None,
        filter_fn: str | Filter | None = None,
        use_global_epochs: bool = False,
    ) -> None:
        super().__init__(base_callback, epochs, ignore_epochs, loaders, ignore_loaders, filter_fn)
        self.use_global_epochs = use_global_epochs

    def _as_filter(self, gate: Callable[[int, str], bool]) -> Filter:
        return functools.partial(_in_any_stage, gate)

    def _lets_through(self, runner: Any, loader: str) -> bool:
        epoch = runner.global_epoch_step if self.use_global_epochs else runner.stage_epoch_step
        return self.filter_fn(runner.stage_key, epoch, loader)


class PeriodicLoaderCallback(PerStage, v22.PeriodicLoaderCallback, Callback):
    """Runs a loader only in the stage's epochs that its period divides, given as `name=period`."""

    def __init__(
        self, valid_loader_key: str, valid_metric_key: str, minimize: bool = True, **kwargs: int
    ) -> None:
        super().__init__(valid_loader_key, valid_metric_key, minimize, **kwargs)
        self.valid_loader, self.valid_metric = valid_loader_key, valid_metric_key


class BatchOverfitCallback(v22.BatchOverfitCallback, Callback):
    """Repeats each loader's first batch, or its first `name=count` batches, for a whole epoch."""


class CheckRunCallback(v22.CheckRunCallback, Callback):
    """Cuts each stage down to a few batches of a few epochs."""
