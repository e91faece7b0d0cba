"""Saving a checkpoint every so many batches."""

from collections.abc import Mapping
from typing import Any

from bridge.base.state import keys
from bridge.callbacks.console_lines import say_saved
from bridge.descriptions.decisions import BatchCheckpoints
from bridge.generations.experiments.callbacks.saving import BatchSaving, by_stem
from bridge.generations.v19.callbacks.checkpoint import BaseCheckpointCallback, by_epoch
from bridge.generations.v19.state import RunnerState


class IterationCheckpointCallback(BatchSaving, BaseCheckpointCallback):
    """Saves after every `num_iters` batches of any loader, and keeps the last `save_n_last`."""

    _state_keys = keys("epochs_metrics")

    def __init__(
        self,
        save_n_last: int = 3,
        num_iters: int = 100,
        stage_restart: bool = True,
        metric_filename: str = "_metrics_iter.json",
    ) -> None:
        super().__init__(metric_filename)
        self._plan_saving(save_n_last, stage_restart)
        self.num_iters = num_iters
        self.epochs_metrics: list[dict[str, float]] = []

    @property
    def _batches_per_save(self) -> int:
        return self.num_iters

    def describe(self) -> BatchCheckpoints:
        return self._describe_saving()

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        return f"{checkpoint['stage']}.epoch.{checkpoint['epoch']}.iter.{self._iteration_counter}"

    def get_metric(self, **kwargs: Any) -> dict[str, Any]:
        self.metrics = by_stem(self.last_checkpoints) | by_epoch(self.epochs_metrics)
        return self.metrics

    def process_checkpoint(
        self, logdir: Any, checkpoint: dict[str, Any], batch_values: dict[str, float]
    ) -> None:
        path = self._store_in(logdir).write(checkpoint, self.get_checkpoint_suffix(checkpoint))
        self.last_checkpoints.append((path, batch_values))
        self.epochs_metrics.append(batch_values)
        self.truncate_checkpoints()
        self.save_metric(logdir, self.get_metric())
        say_saved(path)

    def on_stage_start(self, state: RunnerState) -> None:
        self._join_stage(state)
        self.epochs_metrics = []

    def _save_batch(self, state: RunnerState) -> None:
        checkpoint = self._pack(state, epoch_metrics=None, valid_metrics=None)
        values = state.metrics.batch_values
        self.process_checkpoint(logdir=state.logdir, checkpoint=checkpoint, batch_values=values)


class PeriodCheckpointCallback(IterationCheckpointCallback):
    """From 20.01.3, `num_iters` is called `period`."""

    def __init__(
        self,
        save_n_last: int = 3,
        period: int = 100,
        stage_restart: bool = True,
        metric_filename: str = "_metrics_iter.json",
    ) -> None:
        super().__init__(save_n_last, period, stage_restart, metric_filename)

    @property
    def period(self) -> int:
        return self.num_iters

    @period.setter
    def period(self, value: int) -> None:
        self.num_iters = value
