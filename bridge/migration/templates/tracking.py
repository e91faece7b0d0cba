"""Reports to Weights & Biases and to Optuna."""

from typing import Any

import optuna
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger


class WandbRun(Callback):
    """Finishes the W&B run with the training, so that the next one does not log into it.

    Args:
        watch: What W&B records of the model: `gradients`, `parameters` or `all`.
    """

    def __init__(self, watch: str | None = None) -> None:
        self.watch = watch

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger) and self.watch:
                logger.watch(pl_module.model, self.watch, log_freq=1000, log_graph=False)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger):
                logger.experiment.finish()


class TrialReporter:
    """Reports each epoch's score to an Optuna trial, and ends a training that the study gives up.

    With a `mode`, the best score so far is left in `trial.best_score`.
    """

    def __init__(self, trial: Any, mode: str | None = None, min_delta: float = 1e-6) -> None:
        self.trial, self.mode, self.min_delta = trial, mode, min_delta
        self.best: float | None = None

    def report(self, score: float, epoch: int) -> None:
        if self.mode is not None:
            sign = 1 if self.mode == "min" else -1
            best = float("inf") if self.best is None else sign * self.best
            self.best = score if sign * score <= best - self.min_delta else self.best
            self.trial.best_score = score if self.best is None else self.best
        self.trial.report(score, step=epoch)
        if self.trial.should_prune():
            raise optuna.TrialPruned(f"pruned after epoch {epoch}")
