"""Callbacks that choose which loaders run, and how many of their batches."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, Protocol

from bridge.callbacks.base import BaseCallback
from bridge.callbacks.view import Runner
from bridge.data.loaders import BatchLimitLoaderWrapper
from bridge.descriptions.flow import CheckRun, LoaderPeriods, Overfit
from bridge.errors import UsageError
from bridge.runtime.host import DETACHED


class PeriodicLoading(BaseCallback):
    """Runs each named loader only in the epochs that its period divides. A period of 0 is never."""

    def __init__(self, order: int, periods: Mapping[str, Any]) -> None:
        super().__init__(order)
        for name, period in periods.items():
            if not isinstance(period, int | float):
                raise TypeError(f"the period of `{name}` must be a number, not {period!r}")
            if int(period) < 0:
                raise UsageError(f"the period of `{name}` cannot be negative")
        self.loader_periods = {name: int(period) for name, period in periods.items()}
        self.loaders: dict[str, Any] = OrderedDict()

    def describe(self) -> LoaderPeriods:
        return LoaderPeriods(periods=dict(self.loader_periods))

    def _loaders_due(self, epoch: int) -> OrderedDict[str, Any]:
        periods = self.loader_periods
        due = OrderedDict(
            (name, loader)
            for name, loader in self.loaders.items()
            if (period := periods.get(name, 1)) and epoch % period == 0
        )
        if not due:
            raise UsageError(f"the periods {dict(periods)} leave no loader for epoch {epoch}")
        return due


class Overfitting(BaseCallback):
    """Repeats each loader's first batch, or its first `name=count`; a float is a share."""

    def __init__(self, **kwargs: float) -> None:
        super().__init__(self._order_named("Internal"))
        for name, count in kwargs.items():
            if not isinstance(count, int | float):
                raise TypeError(f"the batches of `{name}` must be a number, not {count!r}")
        self.loader_batches = kwargs

    @property
    def _limited_loader(self) -> type[BatchLimitLoaderWrapper]:
        return BatchLimitLoaderWrapper

    def describe(self) -> Overfit:
        return Overfit(batches=dict(self.loader_batches))

    def on_epoch_start(self, runner: Runner) -> None:
        runner.loaders = OrderedDict(
            (name, self._limited_loader(loader, self.loader_batches.get(name, 1)))
            for name, loader in runner.loaders.items()
        )

    def on_epoch_end(self, runner: Runner) -> None:
        runner.loaders = {
            name: loader.origin if isinstance(loader, self._limited_loader) else loader
            for name, loader in runner.loaders.items()
        }


class _CountsBatches(Protocol):
    loader_batch_step: int


class Checking(BaseCallback):
    """Cuts each stage down to a few batches of a few epochs."""

    def __init__(self, num_batch_steps: int = 3, num_epoch_steps: int = 3) -> None:
        super().__init__(self._order_named("External"))
        self.num_batch_steps, self.num_epoch_steps = num_batch_steps, num_epoch_steps

    def describe(self) -> CheckRun:
        return CheckRun(batches=self.num_batch_steps, epochs=self.num_epoch_steps)

    def on_loader_start(self, runner: Runner) -> None:
        if (host := self._run_view(runner).host) is not DETACHED:
            host.is_check_run = True

    def on_batch_end(self, runner: _CountsBatches) -> None:
        if runner.loader_batch_step >= self.num_batch_steps:
            self._run_view(runner).stop()

    def on_epoch_end(self, runner: Runner) -> None:
        run = self._run_view(runner)
        if run.epoch >= self.num_epoch_steps:
            run.stop()
