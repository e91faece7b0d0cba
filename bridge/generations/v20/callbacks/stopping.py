"""Ending a loader or a stage early."""

import os
from typing import Any

from bridge.base.lookup import pick
from bridge.callbacks.ranking import progress_test
from bridge.generations.v19.callbacks.stopping import Patience
from bridge.generations.v20.callback import Callback, CallbackOrder
from bridge.generations.v20.callbacks.periods import skips_validation
from bridge.generations.v20.release import quirks
from bridge.runtime.loggers.console import say


class CheckRunCallback(Callback):
    """Cuts each loader and each stage short."""

    def __init__(
        self, num_batch_steps: int | None = None, num_epoch_steps: int | None = None
    ) -> None:
        super().__init__(CallbackOrder.external)
        batches, epochs = 3, 2
        if quirks().check_reads_environment:
            batches, epochs = (
                int(os.getenv(f"CHECK_{it}_STEPS", "2")) for it in ("BATCH", "EPOCH")
            )
        self.num_batch_steps = batches if num_batch_steps is None else num_batch_steps
        self.num_epoch_steps = epochs if num_epoch_steps is None else num_epoch_steps

    def on_loader_start(self, runner: Any) -> None:
        runner._host.is_check_run = True

    def on_batch_end(self, runner: Any) -> None:
        runner.need_early_stop |= runner.loader_batch_step >= self.num_batch_steps

    def on_epoch_end(self, runner: Any) -> None:
        runner.need_early_stop |= runner.epoch >= self.num_epoch_steps


class EarlyStoppingCallback(Patience, Callback):
    """Ends the stage after `patience` validations in a row without progress."""

    _follows_validations = True

    def __init__(
        self, patience: int, metric: str = "loss", minimize: bool = True, min_delta: float = 1e-6
    ) -> None:
        super().__init__(CallbackOrder.external)
        self.patience, self.metric = patience, metric
        self.num_bad_epochs = 0
        self.is_better = progress_test(minimize, min_delta)

    def on_stage_start(self, runner: Any) -> None:
        self._begin_counting()

    def on_epoch_end(self, runner: Any) -> None:
        if runner.stage.startswith("infer") or skips_validation(runner):
            return
        score = pick(runner.valid_metrics, self.metric, "validation metric")
        if self._runs_out(score, quirks().first_epoch_can_be_bad):
            say(f"Early stop after epoch {runner.epoch}")
            runner.need_early_stop = True
