"""The base of every 22.x callback, and the kinds that runners look for."""

from enum import IntEnum

from bridge.callbacks.base import OrderName
from bridge.callbacks.wrapping import Wrapper
from bridge.generations.runners.callback import RunnerCallback
from bridge.generations.v22.state import ExperimentRunnerState
from bridge.generations.v22.view import View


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

    def on_experiment_start(self, runner: ExperimentRunnerState) -> None: ...
    def on_epoch_start(self, runner: ExperimentRunnerState) -> None: ...
    def on_loader_start(self, runner: ExperimentRunnerState) -> None: ...
    def on_batch_start(self, runner: ExperimentRunnerState) -> None: ...
    def on_batch_end(self, runner: ExperimentRunnerState) -> None: ...
    def on_loader_end(self, runner: ExperimentRunnerState) -> None: ...
    def on_epoch_end(self, runner: ExperimentRunnerState) -> None: ...
    def on_experiment_end(self, runner: ExperimentRunnerState) -> None: ...
    def on_exception(self, runner: ExperimentRunnerState) -> None: ...


class Callback(ICallback, RunnerCallback):
    """Receives the runner at each event."""

    _run_view = View

    @staticmethod
    def _order_named(name: OrderName) -> int:
        return CallbackOrder[name]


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
    def __init__(self, order: int = CallbackOrder.Scheduler) -> None:
        super().__init__(order)


class ICheckpointCallback(Callback):
    def __init__(self) -> None:
        super().__init__(CallbackOrder.Checkpoint)


class CallbackWrapper(Wrapper, Callback):
    """Passes events on to another callback while `_is_enabled` is true."""

    def on_experiment_start(self, runner: ExperimentRunnerState) -> None:
        self._pass_on("on_experiment_start", runner)

    def on_experiment_end(self, runner: ExperimentRunnerState) -> None:
        self._pass_on("on_experiment_end", runner)
