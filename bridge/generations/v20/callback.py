"""The base of every 20.x callback."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from enum import IntFlag
from typing import Any

from bridge.errors import UsageError
from bridge.generations.v20.release import quirks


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
    """The order `scheduler` or `logging` in the release in force."""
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


def _also_as_state(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        if "state" in kwargs:
            kwargs["runner"] = kwargs.pop("state")
        return method(*args, **kwargs)

    @functools.wraps(method)
    def of_an_event(self: Any, runner: Any = None, *, state: Any = None) -> Any:
        return method(self, state if runner is None else runner)

    @functools.wraps(method)
    def idle(self: Any, runner: Any = None, *, state: Any = None) -> None: ...

    if method.__qualname__.startswith("ICallback."):
        return idle
    is_event = list(inspect.signature(method).parameters) == ["self", "runner"]
    return of_an_event if is_event else renaming


def _accept_state_keyword(kind: type) -> None:
    """Subclasses from before 20.06 call the built-in callbacks' methods with `state=`."""
    for name, method in list(vars(kind).items()):
        if inspect.isfunction(method) and "runner" in inspect.signature(method).parameters:
            setattr(kind, name, _also_as_state(method))


class ICallback:
    """The events of a run. Each gets the runner, or before 20.06 its state."""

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


_accept_state_keyword(ICallback)


class Callback(ICallback):
    """A listener with a place in the order."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("bridge."):
            _accept_state_keyword(cls)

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


class CallbackWrapper(Callback):
    """Passes a stage's events on to `callback` while `_is_enabled`."""

    def __init__(self, base_callback: Callback, enable_callback: bool = True) -> None:
        if not isinstance(base_callback, Callback):
            raise UsageError(f"only a callback can be wrapped, not {type(base_callback).__name__}")
        super().__init__(base_callback.order, base_callback.node, base_callback.scope)
        self.callback: Any = base_callback
        self._is_enabled = enable_callback

    def _pass_on(self, event: str, runner: Any) -> None:
        if self._is_enabled:
            getattr(self.callback, event)(runner)

    def on_stage_start(self, runner: Any) -> None:
        self._pass_on("on_stage_start", runner)

    def on_epoch_start(self, runner: Any) -> None:
        self._pass_on("on_epoch_start", runner)

    def on_loader_start(self, runner: Any) -> None:
        self._pass_on("on_loader_start", runner)

    def on_batch_start(self, runner: Any) -> None:
        self._pass_on("on_batch_start", runner)

    def on_batch_end(self, runner: Any) -> None:
        self._pass_on("on_batch_end", runner)

    def on_loader_end(self, runner: Any) -> None:
        self._pass_on("on_loader_end", runner)

    def on_epoch_end(self, runner: Any) -> None:
        self._pass_on("on_epoch_end", runner)

    def on_stage_end(self, runner: Any) -> None:
        self._pass_on("on_stage_end", runner)

    def on_exception(self, runner: Any) -> None:
        self._pass_on("on_exception", runner)


def get_original_callback(callback: Any) -> Any:
    while isinstance(callback, CallbackWrapper):
        callback = callback.callback
    return callback


def check_callback_isinstance(callback: Any, class_or_tuple: Any) -> bool:
    return isinstance(get_original_callback(callback), class_or_tuple)
