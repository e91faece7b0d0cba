"""The base of every 21.x callback, and the kinds that runners look for."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from bridge.errors import UsageError


class CallbackOrder(IntEnum):
    """Callbacks run from the lowest order to the highest; any integer will do."""

    Internal = internal = 0
    Metric = metric = 20
    MetricAggregation = metric_aggregation = 40
    Optimizer = optimizer = 60
    Scheduler = scheduler = 80
    External = external = 100
    ExternalExtra = external_extra = 120


class CallbackNode(IntEnum):
    """The processes on which a callback runs."""

    All = all = 0
    Master = master = 1
    Worker = worker = 2


class CallbackScope(IntEnum):
    """Accepted and stored; 21.x builds every callback anew for each stage."""

    Stage = stage = 0
    Experiment = experiment = 1


class ICallback:
    """The events of a run. Runners have them too."""

    def on_experiment_start(self, runner: Any) -> None: ...
    def on_stage_start(self, runner: Any) -> None: ...
    def on_epoch_start(self, runner: Any) -> None: ...
    def on_loader_start(self, runner: Any) -> None: ...
    def on_batch_start(self, runner: Any) -> None: ...
    def on_batch_end(self, runner: Any) -> None: ...
    def on_loader_end(self, runner: Any) -> None: ...
    def on_epoch_end(self, runner: Any) -> None: ...
    def on_stage_end(self, runner: Any) -> None: ...
    def on_experiment_end(self, runner: Any) -> None: ...
    def on_exception(self, runner: Any) -> None: ...


class Callback(ICallback):
    """Receives the runner at each event."""

    def __init__(
        self, order: int, node: int = CallbackNode.all, scope: int = CallbackScope.stage
    ) -> None:
        self.order, self.node, self.scope = order, node, scope


class ICriterionCallback(Callback):
    pass


class IOptimizerCallback(Callback):
    pass


class ISchedulerCallback(Callback):
    pass


class ICheckpointCallback(Callback):
    pass


class _Relay(Callback):
    """Hands every event to `_relay`."""

    def _relay(self, event: str, runner: Any) -> None:
        raise NotImplementedError

    def on_experiment_start(self, runner: Any) -> None:
        self._relay("on_experiment_start", runner)

    def on_stage_start(self, runner: Any) -> None:
        self._relay("on_stage_start", runner)

    def on_epoch_start(self, runner: Any) -> None:
        self._relay("on_epoch_start", runner)

    def on_loader_start(self, runner: Any) -> None:
        self._relay("on_loader_start", runner)

    def on_batch_start(self, runner: Any) -> None:
        self._relay("on_batch_start", runner)

    def on_batch_end(self, runner: Any) -> None:
        self._relay("on_batch_end", runner)

    def on_loader_end(self, runner: Any) -> None:
        self._relay("on_loader_end", runner)

    def on_epoch_end(self, runner: Any) -> None:
        self._relay("on_epoch_end", runner)

    def on_stage_end(self, runner: Any) -> None:
        self._relay("on_stage_end", runner)

    def on_experiment_end(self, runner: Any) -> None:
        self._relay("on_experiment_end", runner)

    def on_exception(self, runner: Any) -> None:
        self._relay("on_exception", runner)


class CallbackWrapper(_Relay):
    """Passes events on while `_is_enabled` is true, though never those of the experiment."""

    def __init__(self, base_callback: Callback, enable_callback: bool = True) -> None:
        if not isinstance(base_callback, Callback):
            raise UsageError(f"`base_callback` must be a Callback, not {base_callback!r}")
        super().__init__(base_callback.order, base_callback.node, base_callback.scope)
        self.callback = base_callback
        self._is_enabled = enable_callback

    def _relay(self, event: str, runner: Any) -> None:
        if self._is_enabled and not event.startswith("on_experiment"):
            getattr(self.callback, event)(runner)


class CallbackList(_Relay):
    """Several callbacks that run, in the order given, as one."""

    def __init__(
        self,
        callbacks: Sequence[Callback],
        order: int,
        node: int = CallbackNode.all,
        scope: int = CallbackScope.stage,
    ) -> None:
        super().__init__(order, node, scope)
        self.callbacks = callbacks

    def _relay(self, event: str, runner: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(runner)
