"""The callbacks that an experiment adds to those that it is given."""

from collections.abc import Mapping
from typing import Any

from bridge.generations.v20.callback import check_callback_isinstance, get_original_callback
from bridge.generations.v20.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v20.callbacks.criterion import CriterionCallback
from bridge.generations.v20.callbacks.flow import BatchOverfitCallback
from bridge.generations.v20.callbacks.logging import ConsoleLogger, TensorboardLogger, VerboseLogger
from bridge.generations.v20.callbacks.managers import (
    ExceptionCallback,
    MetricManagerCallback,
    TimerCallback,
    ValidationManagerCallback,
)
from bridge.generations.v20.callbacks.optimizer import IOptimizerCallback, OptimizerCallback
from bridge.generations.v20.callbacks.scheduler import ISchedulerCallback, SchedulerCallback
from bridge.generations.v20.callbacks.stopping import CheckRunCallback
from bridge.generations.v20.release import quirks

_REPLACED_BY: Mapping[type, type] = {
    OptimizerCallback: IOptimizerCallback,
    SchedulerCallback: ISchedulerCallback,
}


def has_callback(callbacks: Mapping[Any, Any], kind: type) -> bool:
    return any(check_callback_isinstance(callback, kind) for callback in callbacks.values())


def _add(callbacks: Any, **defaults: tuple[type, Any]) -> Any:
    for name, (kind, is_wanted) in defaults.items():
        if is_wanted and not has_callback(callbacks, _REPLACED_BY.get(kind, kind)):
            callbacks[name] = kind()
    return callbacks


def add_drivers(callbacks: Any, criterion: Any, optimizer: Any, scheduler: Any) -> Any:
    return _add(
        callbacks,
        _criterion=(CriterionCallback, criterion),
        _optimizer=(OptimizerCallback, optimizer),
        _scheduler=(SchedulerCallback, scheduler),
    )


def add_default_callbacks(
    callbacks: Any,
    verbose: bool,
    check_time: bool,
    check_run: bool,
    overfit: bool,
    is_infer: bool,
    is_logger: bool = False,
    is_criterion: bool = False,
    is_optimizer: bool = False,
    is_scheduler: bool = False,
) -> Any:
    """Append each default of whose kind there is none yet, even inside a wrapper."""
    trains, always = not is_infer, quirks().always_times_and_saves
    _add(
        callbacks,
        _verbose=(VerboseLogger, verbose),
        _timer=(TimerCallback, check_time or (trains and always)),
        _check=(CheckRunCallback, check_run),
        _overfit=(BatchOverfitCallback, overfit),
        _metrics=(MetricManagerCallback, trains),
        _validation=(ValidationManagerCallback, trains),
        _console=(ConsoleLogger, trains),
        _saver=(CheckpointCallback, trains and (is_logger or always)),
        _tensorboard=(TensorboardLogger, trains and is_logger),
    )
    if trains:
        add_drivers(callbacks, is_criterion, is_optimizer, is_scheduler)
    return _add(callbacks, _exception=(ExceptionCallback, True))


def process_callbacks(
    callbacks: Mapping[Any, Any], stage_index: int | None = None, source: str = "best"
) -> None:
    """Make a later stage's checkpoint callbacks start from `source`, unless they name another."""
    if not stage_index and quirks().processes_callbacks_by_index:
        return
    originals = map(get_original_callback, callbacks.values())
    savers = [callback for callback in originals if isinstance(callback, CheckpointCallback)]
    for saver in [saver for saver in savers if saver.load_on_stage_start is not None] or savers[:1]:
        if saver.load_on_stage_start is None:
            saver.load_on_stage_start = source
        elif isinstance(saver.load_on_stage_start, dict):
            saver.load_on_stage_start = {"model": source, **saver.load_on_stage_start}
