"""The base of every 22.x callback, and the kinds that runners look for."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

from bridge.errors import UsageError

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


class CallbackOrder(IntEnum):
    """Callbacks run from the lowest order to the highest; any integer will do."""

    Internal = internal = 0
    Metric = metric = 10
    MetricAggregation = metric_aggregation = 20
    Backward = backward = 30
    Optimizer = optimizer = 40
    Scheduler = scheduler = 50
    Checkpoint = checkpoint = 50
    External = external = 100


class ICallback:
    """The events of a run. Runners have them too."""

    def on_experiment_start(self, runner: IRunner) -> None: ...
    def on_epoch_start(self, runner: IRunner) -> None: ...
    def on_loader_start(self, runner: IRunner) -> None: ...
    def on_batch_start(self, runner: IRunner) -> None: ...
    def on_batch_end(self, runner: IRunner) -> None: ...
    def on_loader_end(self, runner: IRunner) -> None: ...
    def on_epoch_end(self, runner: IRunner) -> None: ...
    def on_experiment_end(self, runner: IRunner) -> None: ...
    def on_exception(self, runner: IRunner) -> None: ...


class Callback(ICallback):
    """Receives the runner at each event."""

    _counter_scope = ""
    """How the names of the runner's counters begin, for those that start anew with a stage."""

    def __init__(self, order: int) -> None:
        self.order = order

    def _steps_taken(self, runner: IRunner, unit: str) -> int:
        return getattr(runner, f"{self._counter_scope}{unit}_step")


class IMetricCallback(Callback):
    def __init__(self) -> None:
        super().__init__(CallbackOrder.Metric)


class ICriterionCallback(IMetricCallback):
    pass


class IBackwardCallback(Callback):
    def __init__(self) -> None:
        super().__init__(CallbackOrder.Backward)


class IOptimizerCallback(Callback):
    def __init__(self) -> None:
        super().__init__(CallbackOrder.Optimizer)


class ISchedulerCallback(Callback):
    def __init__(self) -> None:
        super().__init__(CallbackOrder.Scheduler)


class ICheckpointCallback(Callback):
    def __init__(self) -> None:
        super().__init__(CallbackOrder.Checkpoint)


class CallbackWrapper(Callback):
    """Passes events on to another callback while `_is_enabled` is true."""

    def __init__(self, base_callback: Callback, enable_callback: bool = True) -> None:
        if not isinstance(base_callback, Callback):
            raise UsageError(f"`base_callback` must be a Callback, not {base_callback!r}")
        super().__init__(base_callback.order)
        self.callback = base_callback
        self._is_enabled = enable_callback

    def __relay(self, event: str, runner: IRunner) -> None:
        if self._is_enabled:
            getattr(self.callback, event)(runner)

    def on_experiment_start(self, runner: IRunner) -> None:
        self.__relay("on_experiment_start", runner)

    def on_epoch_start(self, runner: IRunner) -> None:
        self.__relay("on_epoch_start", runner)

    def on_loader_start(self, runner: IRunner) -> None:
        self.__relay("on_loader_start", runner)

    def on_batch_start(self, runner: IRunner) -> None:
        self.__relay("on_batch_start", runner)

    def on_batch_end(self, runner: IRunner) -> None:
        self.__relay("on_batch_end", runner)

    def on_loader_end(self, runner: IRunner) -> None:
        self.__relay("on_loader_end", runner)

    def on_epoch_end(self, runner: IRunner) -> None:
        self.__relay("on_epoch_end", runner)

    def on_experiment_end(self, runner: IRunner) -> None:
        self.__relay("on_experiment_end", runner)

    def on_exception(self, runner: IRunner) -> None:
        self.__relay("on_exception", runner)
