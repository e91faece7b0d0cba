"""Callbacks that decide which loaders, batches and other callbacks run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bridge.callbacks import flow
from bridge.data.loaders import BatchLimitLoaderWrapper
from bridge.errors import UsageError
from bridge.faces.v22.callback import Callback, CallbackOrder, CallbackWrapper
from bridge.faces.v22.callbacks.stopping import EarlyStoppingCallback
from bridge.faces.v22.misc import has_callback
from bridge.notices import notify

if TYPE_CHECKING:
    from bridge.faces.v22.core import IRunner


class ControlFlowCallbackWrapper(CallbackWrapper):
    """Turns a callback's loader and batch events on and off. Epoch events always pass."""

    _filter_arguments: tuple[str, ...] = ("epoch", "loader")

    def __init__(
        self,
        base_callback: Callback,
        epochs: Any = None,
        ignore_epochs: Any = None,
        loaders: Any = None,
        ignore_loaders: Any = None,
        filter_fn: Any = None,
    ) -> None:
        super().__init__(base_callback)
        rules = (epochs, ignore_epochs, loaders, ignore_loaders)
        if sum(rule is not None for rule in (*rules, filter_fn)) > 1:
            notify("a control-flow callback follows only the first of its rules, as in Catalyst")
        self.filter_fn = flow.choose_gate(*rules) or flow.as_filter(
            filter_fn, self._filter_arguments
        )

    def _lets_through(self, runner: IRunner) -> bool:
        return self.filter_fn(runner.epoch_step, runner.loader_key)

    def on_loader_start(self, runner: IRunner) -> None:
        self._is_enabled = self._lets_through(runner)
        super().on_loader_start(runner)

    def on_loader_end(self, runner: IRunner) -> None:
        super().on_loader_end(runner)
        self._is_enabled = True


class PeriodicLoaderCallback(Callback):
    """Runs a loader only in the epochs that its period divides, given as `name=period`."""

    def __init__(
        self, valid_loader_key: str, valid_metric_key: str, minimize: bool, **kwargs: int
    ) -> None:
        super().__init__(CallbackOrder.Internal)
        self.valid_loader_key, self.valid_metric_key = valid_loader_key, valid_metric_key
        self.minimize_metric = minimize
        self.loader_periods = flow.read_periods(kwargs)
        self.loaders: dict[str, Any] = {}

    def on_experiment_start(self, runner: IRunner) -> None:
        self.loaders = dict(runner.loaders)
        period = self.loader_periods.get(self.valid_loader_key, 1)
        if period == 0:
            raise UsageError(f"the validation loader `{self.valid_loader_key}` would never run")
        if period > 1 and has_callback(runner.callbacks, EarlyStoppingCallback):
            notify(
                "early stopping counts each epoch without validation as a bad one, as in Catalyst"
            )

    def on_epoch_start(self, runner: IRunner) -> None:
        runner.loaders = flow.loaders_due(
            self.loaders, self.loader_periods, self._steps_taken(runner, "epoch")
        )

    def on_epoch_end(self, runner: IRunner) -> None:
        if self.valid_loader_key not in runner.loaders:
            worst = float("inf" if self.minimize_metric else "-inf")
            runner.epoch_metrics[self.valid_loader_key] = {self.valid_metric_key: worst}


class BatchOverfitCallback(Callback):
    """Repeats each loader's first batch, or its first `name=count` batches, for a whole epoch."""

    def __init__(self, **kwargs: int | float) -> None:
        super().__init__(CallbackOrder.Internal)
        for name, count in kwargs.items():
            if not isinstance(count, int | float):
                raise TypeError(f"the batches of `{name}` must be a number, not {count!r}")
        self.loader_batches = kwargs

    def on_epoch_start(self, runner: IRunner) -> None:
        runner.loaders = {
            name: BatchLimitLoaderWrapper(loader, self.loader_batches.get(name, 1))
            for name, loader in runner.loaders.items()
        }

    def on_epoch_end(self, runner: IRunner) -> None:
        runner.loaders = {
            name: loader.origin if isinstance(loader, BatchLimitLoaderWrapper) else loader
            for name, loader in runner.loaders.items()
        }


class CheckRunCallback(Callback):
    """Cuts a run down to a few batches of a few epochs."""

    def __init__(self, num_batch_steps: int = 3, num_epoch_steps: int = 3) -> None:
        super().__init__(CallbackOrder.External)
        self.num_batch_steps, self.num_epoch_steps = num_batch_steps, num_epoch_steps

    def on_loader_start(self, runner: IRunner) -> None:
        runner.engine._host.is_check_run = True

    def on_batch_end(self, runner: IRunner) -> None:
        if runner.loader_batch_step >= self.num_batch_steps:
            runner.need_early_stop = True

    def on_epoch_end(self, runner: IRunner) -> None:
        if self._steps_taken(runner, "epoch") >= self.num_epoch_steps:
            runner.need_early_stop = True
