"""Callbacks that decide which loaders, batches and other callbacks run."""

from typing import Any

from bridge.callbacks.loaders import Checking, Overfitting
from bridge.generations.runners.callbacks.flow import PeriodicLoaders, Switching
from bridge.generations.v22.callback import Callback, CallbackWrapper
from bridge.generations.v22.state import ExperimentRunnerState


class ControlFlowCallbackWrapper(Switching, CallbackWrapper):
    """Turns a callback on and off for each loader, and so for the epochs that it is off in."""

    _filter_arguments = ("epoch", "loader")

    def __init__(
        self,
        base_callback: Callback,
        epochs: Any = None,
        ignore_epochs: Any = None,
        loaders: Any = None,
        ignore_loaders: Any = None,
        filter_fn: Any = None,
    ) -> None:
        super().__init__(base_callback, epochs, ignore_epochs, loaders, ignore_loaders, filter_fn)


class PeriodicLoaderCallback(PeriodicLoaders, Callback):
    """Runs a loader only in the epochs that its period divides, given as `name=period`."""

    def on_experiment_start(self, runner: ExperimentRunnerState) -> None:
        self._begin_stage(runner)


class BatchOverfitCallback(Overfitting, Callback):
    """Repeats each loader's first batch, or its first `name=count` batches, for a whole epoch."""


class CheckRunCallback(Checking, Callback):
    """Cuts a run down to a few batches of a few epochs."""
