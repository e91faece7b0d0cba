"""Pruning Optuna trials."""

from typing import Any

from bridge.callbacks.trials import BestScoreReporting, require_trial
from bridge.generations.v22.callback import Callback, CallbackOrder


class OptunaPruningCallback(BestScoreReporting, Callback):
    """Reports a metric to `trial` after each epoch."""

    def __init__(
        self, trial: Any, loader_key: str, metric_key: str, minimize: bool, min_delta: float = 1e-6
    ) -> None:
        Callback.__init__(self, CallbackOrder.external)
        BestScoreReporting.__init__(self, trial, minimize, min_delta)
        self.loader_key, self.metric_key = loader_key, metric_key

    def on_experiment_start(self, runner: Any) -> None:
        require_trial(self.trial)
        self.best_score = None

    def on_epoch_end(self, runner: Any) -> None:
        self._report(runner, runner.epoch_step)
