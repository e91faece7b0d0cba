"""The loggers and callbacks that a runner's flags and logdir ask for."""

import os
from collections.abc import Callable
from typing import Any

from bridge.generations.runners.misc import has_callback
from bridge.generations.v21.callback import ICheckpointCallback
from bridge.generations.v21.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v21.callbacks.flow import BatchOverfitCallback, CheckRunCallback
from bridge.generations.v21.callbacks.loading import ResumeCallback, pending_resume
from bridge.generations.v21.callbacks.progress import ProfilerCallback, TimerCallback, TqdmCallback
from bridge.generations.v21.loggers import ConsoleLogger, CSVLogger, TensorboardLogger
from bridge.generations.v21.release import quirks

_BY_FLAG = (
    ("_verbose", "_verbose", TqdmCallback),
    ("_timeit", "_timer", TimerCallback),
    ("_check", "_check", CheckRunCallback),
    ("_overfit", "_overfit", BatchOverfitCallback),
)


def with_default_loggers(given: Any, logdir: Any) -> dict[str, Any]:
    """The given loggers, then the console and, with a logdir, CSV and TensorBoard."""
    loggers = dict(given or {})
    if not has_callback(loggers, ConsoleLogger):
        loggers["_console"] = ConsoleLogger()
    if logdir is not None and not has_callback(loggers, CSVLogger):
        loggers["_csv"] = CSVLogger(logdir, use_logdir_postfix=quirks().csv_in_subfolder)
    if logdir is not None and not has_callback(loggers, TensorboardLogger):
        loggers["_tensorboard"] = TensorboardLogger(logdir, use_logdir_postfix=True)
    return loggers


def add_default_callbacks(
    callbacks: dict[Any, Any], runner: Any, saver: Callable[[str], Any] = CheckpointCallback
) -> None:
    """Add what is not there yet. `saver` makes the checkpoint callback from its folder."""
    logdir = runner._logdir
    for flag, name, kind in _BY_FLAG:
        if getattr(runner, flag) and not has_callback(callbacks, kind):
            callbacks[name] = kind()
    if getattr(runner, "_profile", None) is True and not has_callback(callbacks, ProfilerCallback):
        folder = None if logdir is None else os.path.join(logdir, "tb_profile")
        callbacks["_profile"] = ProfilerCallback(tensorboard_path=folder)
    if logdir is not None and not has_callback(callbacks, ICheckpointCallback):
        callbacks["_checkpoint"] = saver(os.path.join(logdir, "checkpoints"))
    if pending_resume(runner) is not None and not has_callback(callbacks, ICheckpointCallback):
        callbacks["_resume"] = ResumeCallback()
