"""Reporting to an Optuna trial, which may end the run."""

from typing import Any

from bridge.base.extras import require
from bridge.callbacks.base import BaseCallback
from bridge.callbacks.ranking import BestScore
from bridge.callbacks.view import Runner
from bridge.descriptions import Watch
from bridge.descriptions.decisions import TrialReport
from bridge.errors import UsageNotImplementedError
from bridge.utils.comparison import MetricHandler


def require_trial(given: Any, of_the_run: Any = None) -> Any:
    trial = of_the_run if given is None else given
    if not hasattr(trial, "should_prune"):
        raise UsageNotImplementedError(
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


class BestScoreReporting(BestScore, BaseCallback):
    """Also leaves the best score so far on the trial, for the objective to return."""

    def __init__(
        self, trial: Any, loader_key: str, metric_key: str, minimize: bool, min_delta: float = 1e-6
    ) -> None:
        super().__init__(self._order_named("External"))
        self.trial, self.loader_key, self.metric_key = trial, loader_key, metric_key
        self.minimize = minimize
        self.is_better: MetricHandler = MetricHandler(minimize, min_delta)
        self.best_score: float | None = None

    def describe(self) -> TrialReport:
        watch = Watch(loader=self.loader_key, metric=self.metric_key, minimize=self.minimize)
        return TrialReport(watch=watch, trial=self.trial, min_delta=self.is_better.min_delta)

    def on_epoch_end(self, runner: Runner) -> None:
        run = self._run_view(runner)
        if run.passes_over_epoch(self, self.loader_key):
            return
        score = run.score(self.metric_key, self.loader_key)
        self._record_score(score)
        self.trial.best_score = score if self.best_score is None else self.best_score
        report(self.trial, score, run.epoch)
