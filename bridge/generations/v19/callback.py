"""The base of every 19.x callback."""

from enum import IntEnum
from typing import Any

from bridge.base.introspection import is_ours
from bridge.callbacks.base import OrderName
from bridge.generations.experiments.callback import ExperimentCallback, accept_either_keyword
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState
from bridge.generations.v19.view import View


class CallbackOrder(IntEnum):
    """Callbacks run from the lowest order to the highest; any integer will do."""

    Unknown = -100
    Internal = 0
    Criterion = 20
    Optimizer = 40
    Scheduler = 60
    Metric = 80
    External = 100
    Logger = 100
    Other = 200


class Callback(ExperimentCallback):
    """Receives the run's state at each event. Releases that sort nothing need no `order`."""

    _run_view = View
    _release_quirks = staticmethod(quirks)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if is_ours(cls):
            accept_either_keyword(cls, "runner")

    def __init__(self, order: int = CallbackOrder.Unknown) -> None:
        self.order = order

    @staticmethod
    def _order_named(name: OrderName) -> int:
        if name == "Logging":  # among the callbacks, a logger had to follow the metrics by order
            return CallbackOrder.Logger if quirks().state_owns_loggers else CallbackOrder.Internal
        return CallbackOrder[name]

    def on_stage_start(self, state: RunnerState) -> None: ...
    def on_epoch_start(self, state: RunnerState) -> None: ...
    def on_loader_start(self, state: RunnerState) -> None: ...
    def on_batch_start(self, state: RunnerState) -> None: ...
    def on_batch_end(self, state: RunnerState) -> None: ...
    def on_loader_end(self, state: RunnerState) -> None: ...
    def on_epoch_end(self, state: RunnerState) -> None: ...
    def on_stage_end(self, state: RunnerState) -> None: ...
    def on_exception(self, state: RunnerState) -> None: ...


class MasterOnlyCallback(Callback):
    """Of several processes, only the first has it."""


class LoggerCallback(MasterOnlyCallback):
    """Runs before all other callbacks at a start, and after them at an end or an exception."""

    def __init__(self, order: int | None = None) -> None:
        super().__init__(CallbackOrder.Internal if order is None else order)
