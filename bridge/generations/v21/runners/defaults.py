"""The loggers and callbacks that a runner's flags and logdir ask for."""

import os
from collections.abc import Callable
from typing import Any

from bridge.generations.runners.arguments import DefaultLoggers, FlagCallbacks
from bridge.generations.runners.misc import has_callback
from bridge.generations.v21.callback import ICheckpointCallback
from bridge.generations.v21.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v21.callbacks.flow import BatchOverfitCallback, CheckRunCallback
from bridge.generations.v21.callbacks.loading import ResumeCallback, pending_resume
from bridge.generations.v21.callbacks.progress import ProfilerCallback, TimerCallback, TqdmCallback
from bridge.generations.v21.core import IRunner
from bridge.generations.v21.loggers import ConsoleLogger, CSVLogger, TensorboardLogger
from bridge.generations.v21.release import quirks

_FLAG_CALLBACKS = FlagCallbacks(
    TqdmCallback, TimerCallback, CheckRunCallback, BatchOverfitCallback, ProfilerCallback
)
_LOGGERS = DefaultLoggers(ConsoleLogger, CSVLogger, TensorboardLogger)


def with_default_loggers(given: Any, logdir: Any) -> dict[str, Any]:
    return _LOGGERS.added_to(given, logdir, quirks().csv_in_subfolder)


def add_default_callbacks(
    callbacks: dict[Any, Any], runner: IRunner, saver: Callable[[str], Any] = CheckpointCallback
) -> None:
    """Add what is not there yet. `saver` makes the checkpoint callback from its folder."""
    logdir = getattr(runner, "_logdir", None)
    _FLAG_CALLBACKS.add_to(callbacks, runner, getattr(runner, "_profile", None) is True)
    if logdir is not None and not has_callback(callbacks, ICheckpointCallback):
        callbacks["_checkpoint"] = saver(os.path.join(logdir, "checkpoints"))
    if pending_resume(runner) is not None and not has_callback(callbacks, ICheckpointCallback):
        callbacks["_resume"] = ResumeCallback()
