"""Callbacks that decide which loaders, batches and other callbacks run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bridge.base.state import keys
from bridge.callbacks import flow
from bridge.callbacks.ranking import worst_score
from bridge.data.loaders import BatchLimitLoaderWrapper
from bridge.errors import UsageError
from bridge.generations.v22.callback import Callback, CallbackOrder, CallbackWrapper
from bridge.generations.v22.misc import get_original_callback

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


class ControlFlowCallbackWrapper(CallbackWrapper):
    """Turns a callback on and off for each loader, and so for the epochs that it is off in."""

    _state_keys = keys(is_enabled="_is_enabled")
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
        flow.note_combined_rules(*rules, filter_fn)
        gate = flow.choose_gate(*rules)
        filters = [] if gate is None else [self._as_filter(gate)]
        if filter_fn is not None or gate is None:
            filters.append(flow.as_filter(filter_fn, self._filter_arguments))
        self.filter_fn = flow.AllOf(tuple(filters)) if filters[1:] else filters[0]

    def _as_filter(self, gate: Callable[[int, str], bool]) -> Callable[..., bool]:
        return gate

    def _lets_through(self, runner: IRunner, loader: str) -> bool:
        return self.filter_fn(runner.epoch_step, loader)

    def __passes(self, event: str, runner: IRunner) -> bool:
        is_on = functools.partial(self._lets_through, runner)
        return flow.gets_epoch_event(get_original_callback(self), event, is_on, runner.loaders)

    def on_epoch_start(self, runner: IRunner) -> None:
        if self.__passes("on_epoch_start", runner):
            super().on_epoch_start(runner)
        elif isinstance(inner := get_original_callback(self), PeriodicLoaderCallback):
            runner.loaders = dict(inner.loaders)  # or its choice for an earlier epoch would stay

    def on_epoch_end(self, runner: IRunner) -> None:
        if self.__passes("on_epoch_end", runner):
            super().on_epoch_end(runner)

    def on_loader_start(self, runner: IRunner) -> None:
        self._is_enabled = self._lets_through(runner, runner.loader_key)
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
        if self.loader_periods.get(self.valid_loader_key) == 0:
            raise UsageError(f"the validation loader `{self.valid_loader_key}` would never run")

    def on_epoch_start(self, runner: IRunner) -> None:
        runner.loaders = flow.loaders_due(
            self.loaders, self.loader_periods, self._steps_taken(runner, "epoch")
        )
        runner._skipped_loaders = [name for name in self.loaders if name not in runner.loaders]

    def on_epoch_end(self, runner: IRunner) -> None:
        if self.valid_loader_key not in runner.loaders:
            worst = worst_score(self.minimize_metric)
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
