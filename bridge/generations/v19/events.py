"""Who hears of a 19.x runner's events, and in which order."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bridge.base.ranks import is_main_process
from bridge.generations.v19.callback import LoggerCallback, MasterOnlyCallback
from bridge.generations.v19.callbacks.logging import ConsoleLogger, TensorboardLogger
from bridge.generations.v19.callbacks.optimizer import OptimizerCallback
from bridge.generations.v19.defaults import default_loggers, members
from bridge.generations.v19.release import quirks
from bridge.runtime.events import fire, sort_by_order

if TYPE_CHECKING:
    from bridge.generations.v19.runner import Runner
    from bridge.generations.v19.state import RunnerState

_NEED_TIDYING = (ConsoleLogger, TensorboardLogger, OptimizerCallback)


def loggers_of(state: RunnerState) -> Any:
    """The loggers that a state brought with it before they became callbacks."""
    kinds = default_loggers(state.stage, state.verbose)
    loggers = OrderedDict((name, kind()) for name, kind in kinds.items())
    return loggers if quirks().loggers_have_names else list(loggers.values())


def _runs_here(callback: Any) -> bool:
    """The built-in loggers stay on every rank, silent, since users' callbacks look them up."""
    is_built_in = isinstance(callback, _NEED_TIDYING) or type(callback).__module__.startswith(
        "bridge."
    )
    return is_main_process() or is_built_in or not isinstance(callback, MasterOnlyCallback)


def split_callbacks(callbacks: Any) -> tuple[Any, Any]:
    """The callbacks proper and the loggers, each in order."""
    callbacks = {key: it for key, it in sort_by_order(callbacks).items() if _runs_here(it)}
    loggers = {key: it for key, it in callbacks.items() if isinstance(it, LoggerCallback)}
    others = {key: it for key, it in callbacks.items() if key not in loggers}
    return OrderedDict(others), OrderedDict(loggers)


def take_callbacks(runner: Runner, stage: str) -> None:
    if quirks().callbacks_sorted_by == "runner":
        runner.callbacks, runner.loggers = runner._get_callbacks(stage)
        runner.state.loggers = runner.loggers
    else:
        runner.callbacks = runner.experiment.get_callbacks(stage)


def announce(runner: Runner, event: str, moment: str | None) -> None:
    """Call `_run_event`, which users override, in the form that it had in this release."""
    if quirks().events_have_moments:
        runner._run_event(event, moment=moment)
    else:
        runner._run_event(event if moment is None else f"{event}_{moment}")


def around_batch(runner: Runner, forward_pass: Callable[[], None]) -> None:
    timer = runner.state.timer
    timer.stop("_timers/data_time")
    announce(runner, "batch", "start")
    timer.start("_timers/model_time")
    forward_pass()
    for name in ("_timers/model_time", "_timers/batch_time"):
        timer.stop(name)
    announce(runner, "batch", "end")


def notify_listeners(runner: Runner, event: str) -> None:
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


def announce_exception(runner: Runner) -> None:
    """A release without the event still has its files closed and its weight decay put back."""
    if quirks().has_exception_event:
        announce(runner, "exception", None)
    else:
        everyone = [*members(runner.callbacks), *members(runner.state.loggers)]
        fire((it for it in everyone if isinstance(it, _NEED_TIDYING)), "on_exception", runner.state)
