"""Callbacks that act on whether an epoch made progress."""

from bridge.generations.runners.callbacks.stopping import EarlyStopping, HandlingProgress
from bridge.generations.v22.callback import Callback
from bridge.generations.v22.state import ExperimentRunnerState


class IEpochMetricHandlerCallback(HandlingProgress, Callback):
    """Calls one of two methods after each epoch, by whether a metric improved by `min_delta`."""

    def on_experiment_start(self, runner: ExperimentRunnerState) -> None:
        self._begin_stage(runner)


class EarlyStoppingCallback(EarlyStopping, IEpochMetricHandlerCallback):
    """Stops after `patience` validations in a row without progress."""
