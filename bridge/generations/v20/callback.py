"""The base of every 20.x callback."""

from enum import IntFlag
from typing import Any

from bridge.base.introspection import is_ours
from bridge.callbacks.base import OrderName
from bridge.callbacks.wrapping import Wrapper, callback_isinstance
from bridge.callbacks.wrapping import get_original_callback as get_original_callback
from bridge.generations.experiments.callback import ExperimentCallback, accept_either_keyword
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.view import View

check_callback_isinstance = callback_isinstance


class CallbackOrder(IntFlag):
    """Callbacks run from the lowest order to the highest; any integer will do."""

    Internal = internal = 0
    Metric = metric = 20
    MetricAggregation = metric_aggregation = 40
    Optimizer = optimizer = 60
    Validation = validation = 80
    Scheduler = scheduler = 100
    Logging = logging = 120
    External = external = 200


class FirstCallbackOrder(IntFlag):
    """Until 20.03.2, the scheduler came after the loggers."""

    Internal = 0
    Metric = 20
    MetricAggregation = 40
    Optimizer = 60
    Validation = 80
    Logging = 100
    Scheduler = 120
    External = 200


def release_order(name: str) -> int:
    """An order such as `scheduler` or `logging`, in the release in force."""
    orders: Any = FirstCallbackOrder if quirks().scheduler_follows_loggers else CallbackOrder
    return orders[name.capitalize()]


class CallbackNode(IntFlag):
    """The processes of a distributed run in which a callback takes part."""

    All = all = 0
    Master = master = 1
    Worker = worker = 2


class CallbackScope(IntFlag):
    """Whether a callback is built anew for each stage."""

    Stage = stage = 0
    Experiment = experiment = 1


class ICallback:
    """The events of a run. Each gets the runner, or before 20.06 its state."""

    def on_experiment_start(self, runner: StageFields) -> None: ...
    def on_stage_start(self, runner: StageFields) -> None: ...
    def on_epoch_start(self, runner: StageFields) -> None: ...
    def on_loader_start(self, runner: StageFields) -> None: ...
    def on_batch_start(self, runner: StageFields) -> None: ...
    def on_batch_end(self, runner: StageFields) -> None: ...
    def on_loader_end(self, runner: StageFields) -> None: ...
    def on_epoch_end(self, runner: StageFields) -> None: ...
    def on_stage_end(self, runner: StageFields) -> None: ...
    def on_experiment_end(self, runner: StageFields) -> None: ...
    def on_exception(self, runner: StageFields) -> None: ...


accept_either_keyword(ICallback, "runner")


class Callback(ICallback, ExperimentCallback):
    """A listener with a place in the order."""

    _run_view = View
    _release_quirks = staticmethod(quirks)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if is_ours(cls):
            accept_either_keyword(cls, "runner", "state")

    def __init__(
        self,
        order: int,
        node: int = CallbackNode.all,
        scope: int = CallbackScope.stage,
        *,
        type: int | None = None,
    ) -> None:
        self.order = order
        self.node = node
        self.scope = scope if type is None else type  # its name until 20.03.2

    @staticmethod
    def _order_named(name: OrderName) -> int:
        return release_order(name)


class CallbackWrapper(Wrapper, Callback):
    """Passes a stage's events on to `callback` while `_is_enabled`."""

    def __init__(self, base_callback: Callback, enable_callback: bool = True) -> None:
        super().__init__(base_callback, enable_callback)
        self.node, self.scope = base_callback.node, base_callback.scope

    def on_stage_start(self, runner: StageFields) -> None:
        self._pass_on("on_stage_start", runner)

    def on_stage_end(self, runner: StageFields) -> None:
        self._pass_on("on_stage_end", runner)
