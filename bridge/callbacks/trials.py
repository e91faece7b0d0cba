"""Reporting to an Optuna trial, which may end the run."""

from typing import Any

from bridge.base.extras import require
from bridge.base.lookup import loader_metric
from bridge.callbacks.flow import passes_over_epoch
from bridge.callbacks.ranking import BestScore
from bridge.errors import UsageError
from bridge.utils.comparison import MetricHandler


def require_trial(given: Any, of_the_run: Any = None) -> Any:
    trial = of_the_run if given is None else given
    if not hasattr(trial, "should_prune"):
        raise UsageError(
            "OptunaPruningCallback has no Optuna trial to report to",
            fix="pass the `trial` of your objective, or remove the callback",
        )
    return trial


def report(trial: Any, score: float, epoch: int) -> None:
    """Raises Optuna's `TrialPruned` if the study gives the trial up."""
    trial.report(score, step=epoch)
    if trial.should_prune():
        optuna = require("optuna", "OptunaPruningCallback")
        raise optuna.TrialPruned(f"pruned after epoch {epoch}")


class BestScoreReporting(BestScore):
    """Also leaves the best score so far on the trial, for the objective to return."""

    loader_key: str
    metric_key: str

    def __init__(self, trial: Any, minimize: bool, min_delta: float) -> None:
        self.trial = trial
        self.minimize = minimize
        self.is_better = MetricHandler(minimize, min_delta)
        self.best_score: float | None = None

    def _report(self, runner: Any, epoch: int) -> None:
        if passes_over_epoch(self, runner):
            return
        score = loader_metric(runner.epoch_metrics, self.loader_key, self.metric_key)
        self._record_score(score)
        self.trial.best_score = score if self.best_score is None else self.best_score
        report(self.trial, score, epoch)
