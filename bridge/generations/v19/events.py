"""Which callbacks and loggers get a 19.x runner's events, and in which order."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Protocol

from bridge.base.introspection import is_built_in
from bridge.base.ranks import is_main_process
from bridge.generations.experiments.stage import ExperimentRunner
from bridge.generations.v19.callback import LoggerCallback, MasterOnlyCallback
from bridge.generations.v19.callbacks.logging import ConsoleLogger, TensorboardLogger
from bridge.generations.v19.callbacks.optimizer import OptimizerCallback
from bridge.generations.v19.defaults import default_loggers, members
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState
from bridge.runtime.events import fire, sort_by_order

_CLEAN_UP_ON_EXCEPTION = (ConsoleLogger, TensorboardLogger, OptimizerCallback)


class EventRunner(ExperimentRunner, Protocol):
    """What the events and the stage need of a 19.x runner."""

    callbacks: Any
    loggers: Any
    loaders: Any
    _check_run: bool

    def _get_callbacks(self, stage: str) -> tuple[Any, Any]: ...
    def _prepare_for_epoch(self, stage: str, epoch: int) -> None: ...
    def _run_event(self, event: str, moment: str | None = None) -> None: ...
    def _batch2device(self, batch: Any, device: Any) -> Any: ...
    def _run_batch(self, batch: Any) -> None: ...
    def predict_batch(self, batch: Any) -> Any: ...


def loggers_of(state: RunnerState) -> Any:
    """The loggers that a state brought with it before they became callbacks."""
    kinds = default_loggers(state.stage, state.verbose)
    loggers = OrderedDict((name, kind()) for name, kind in kinds.items())
    return loggers if quirks().loggers_have_names else list(loggers.values())


def _runs_here(callback: Any) -> bool:
    """The built-in loggers stay on every rank, silent, since users' callbacks look them up."""
    stays = isinstance(callback, _CLEAN_UP_ON_EXCEPTION) or is_built_in(callback)
    return is_main_process() or stays or not isinstance(callback, MasterOnlyCallback)


def split_callbacks(callbacks: Any) -> tuple[Any, Any]:
    """The callbacks proper and the loggers, each in order."""
    callbacks = {
        key: callback for key, callback in sort_by_order(callbacks).items() if _runs_here(callback)
    }
    loggers = {
        key: callback for key, callback in callbacks.items() if isinstance(callback, LoggerCallback)
    }
    others = {key: callback for key, callback in callbacks.items() if key not in loggers}
    return OrderedDict(others), OrderedDict(loggers)


def take_callbacks(runner: EventRunner, stage: str) -> None:
    if quirks().callbacks_sorted_by == "runner":
        runner.callbacks, runner.loggers = runner._get_callbacks(stage)
        runner.state.loggers = runner.loggers
    else:
        runner.callbacks = runner.experiment.get_callbacks(stage)


def announce(runner: EventRunner, event: str, moment: str | None) -> None:
    """Call `_run_event`, which users override, in the form that it had in this release."""
    if quirks().events_have_moments:
        runner._run_event(event, moment=moment)
    else:
        runner._run_event(event if moment is None else f"{event}_{moment}")


def around_batch(runner: EventRunner, forward_pass: Callable[..., None], batch: Any) -> None:
    timer = runner.state.timer
    timer.stop("_timers/data_time")
    announce(runner, "batch", "start")
    timer.start("_timers/model_time")
    forward_pass(batch)
    timer.stop("_timers/model_time")
    timer.stop("_timers/batch_time")
    announce(runner, "batch", "end")


def notify_listeners(runner: EventRunner, event: str) -> None:
    """Loggers come first at a start, and last otherwise."""
    state, name, starts = runner.state, f"on_{event}", event.endswith("_start")
    owned = quirks().state_owns_loggers
    loggers = members(state.loggers if owned else runner.loggers)
    getattr(state, f"{name}_pre")()
    if starts and not (owned and event == "batch_start"):
        fire(loggers, name, state)
    fire(members(runner.callbacks), name, state)
    if not (starts or owned):
        fire(loggers, name, state)
    getattr(state, f"{name}_post")()
    if owned and not starts:
        fire(loggers, name, state)


def announce_exception(runner: EventRunner) -> None:
    """A release without the event still has its files closed and its weight decay put back."""
    if quirks().has_exception_event:
        announce(runner, "exception", None)
    else:
        everyone = [*members(runner.callbacks), *members(runner.state.loggers)]
        fire(
            (callback for callback in everyone if isinstance(callback, _CLEAN_UP_ON_EXCEPTION)),
            "on_exception",
            runner.state,
        )
