"""The base of every 21.x callback, and the kinds that runners look for."""

from collections.abc import Sequence
from enum import IntFlag
from typing import Any

from bridge.callbacks.base import OrderName
from bridge.callbacks.wrapping import Wrapper
from bridge.descriptions import description_of
from bridge.descriptions.flow import Group, Wrapped
from bridge.generations.runners.callback import RunnerCallback
from bridge.generations.v21.state import StagedRunnerState
from bridge.generations.v21.view import View


class CallbackNode(IntFlag):
    """The processes of a distributed run in which a callback runs."""

    All = all = 0
    Master = master = 1
    Worker = worker = 2


class CallbackOrder(IntFlag):
    """Callbacks run from the lowest order to the highest; any integer will do."""

    Internal = internal = 0
    Metric = metric = 20
    MetricAggregation = metric_aggregation = 40
    Optimizer = optimizer = 60
    Scheduler = scheduler = 80
    External = external = 100
    ExternalExtra = external_extra = 120


class CallbackScope(IntFlag):
    """Stored on a callback; no 21.x release acts on it."""

    Stage = stage = 0
    Experiment = experiment = 1


class ICallback:
    """The events of a run. Runners have them too."""

    def on_experiment_start(self, runner: StagedRunnerState) -> None: ...
    def on_stage_start(self, runner: StagedRunnerState) -> None: ...
    def on_epoch_start(self, runner: StagedRunnerState) -> None: ...
    def on_loader_start(self, runner: StagedRunnerState) -> None: ...
    def on_batch_start(self, runner: StagedRunnerState) -> None: ...
    def on_batch_end(self, runner: StagedRunnerState) -> None: ...
    def on_loader_end(self, runner: StagedRunnerState) -> None: ...
    def on_epoch_end(self, runner: StagedRunnerState) -> None: ...
    def on_stage_end(self, runner: StagedRunnerState) -> None: ...
    def on_experiment_end(self, runner: StagedRunnerState) -> None: ...
    def on_exception(self, runner: StagedRunnerState) -> None: ...


class Callback(ICallback, RunnerCallback):
    """Receives the runner at each event."""

    _run_view = View

    def __init__(
        self, order: int, node: int = CallbackNode.all, scope: int = CallbackScope.stage
    ) -> None:
        self.order = order
        self.node = node
        self.scope = scope

    @staticmethod
    def _order_named(name: OrderName) -> int:
        return CallbackOrder[name]


class ICriterionCallback(Callback):
    pass


class IOptimizerCallback(Callback):
    pass


class ISchedulerCallback(Callback):
    pass


class ICheckpointCallback(Callback):
    pass


class CallbackWrapper(Wrapper, Callback):
    """Passes a stage's events on to another callback while `_is_enabled` is true."""

    def __init__(self, base_callback: Callback, enable_callback: bool = True) -> None:
        super().__init__(base_callback, enable_callback)
        self.node, self.scope = base_callback.node, base_callback.scope

    def on_stage_start(self, runner: StagedRunnerState) -> None:
        self._pass_on("on_stage_start", runner)

    def on_stage_end(self, runner: StagedRunnerState) -> None:
        self._pass_on("on_stage_end", runner)


def _to_each(event: str) -> Any:
    def relay(self: "CallbackList", runner: StagedRunnerState) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(runner)

    return relay


class CallbackList(Callback):
    """Several callbacks that run as one, in the order given."""

    def __init__(
        self,
        callbacks: Sequence[Callback],
        order: int,
        node: int = CallbackNode.all,
        scope: int = CallbackScope.stage,
    ) -> None:
        super().__init__(order, node, scope)
        self.callbacks = callbacks

    def describe(self) -> Group:
        members = (Wrapped(callback=part, inner=description_of(part)) for part in self.callbacks)
        return Group(members=tuple(members))

    on_experiment_start = _to_each("on_experiment_start")
    on_stage_start = _to_each("on_stage_start")
    on_epoch_start = _to_each("on_epoch_start")
    on_loader_start = _to_each("on_loader_start")
    on_batch_start = _to_each("on_batch_start")
    on_batch_end = _to_each("on_batch_end")
    on_loader_end = _to_each("on_loader_end")
    on_epoch_end = _to_each("on_epoch_end")
    on_stage_end = _to_each("on_stage_end")
    on_experiment_end = _to_each("on_experiment_end")
    on_exception = _to_each("on_exception")
