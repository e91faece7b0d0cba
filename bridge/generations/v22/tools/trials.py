"""Pruning Optuna trials."""

from bridge.callbacks.trials import BestScoreReporting, require_trial
from bridge.generations.v22.callback import Callback
from bridge.generations.v22.state import ExperimentRunnerState


class OptunaPruningCallback(BestScoreReporting, Callback):
    """Reports a metric to `trial` after each epoch."""

    def on_experiment_start(self, runner: ExperimentRunnerState) -> None:
        require_trial(self.trial)
        self.best_score = None
