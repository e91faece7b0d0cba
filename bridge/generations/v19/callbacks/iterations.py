"""Saving a checkpoint every so many batches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bridge.base.state import keys
from bridge.generations.v19.callbacks.checkpoint import BaseCheckpointCallback, by_epoch, by_stem
from bridge.notices import notify

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


class IterationCheckpointCallback(BaseCheckpointCallback):
    """Saves after every `num_iters` batches of any loader, and keeps the last `save_n_last`."""

    _state_keys = keys("last_checkpoints epochs_metrics", iteration_counter="_iteration_counter")

    def __init__(
        self,
        save_n_last: int = 3,
        num_iters: int = 100,
        stage_restart: bool = True,
        metric_filename: str = "_metrics_iter.json",
    ) -> None:
        super().__init__(metric_filename)
        self.save_n_last, self.num_iters, self.stage_restart = save_n_last, num_iters, stage_restart
        self.last_checkpoints: list[tuple[str, dict[str, float]]] = []
        self.epochs_metrics: list[dict[str, float]] = []
        self._iteration_counter = 0

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        return f"{checkpoint['stage']}.epoch.{checkpoint['epoch']}.iter.{self._iteration_counter}"

    def get_metric(self, **kwargs: Any) -> dict[str, Any]:
        self.metrics = by_stem(self.last_checkpoints) | by_epoch(self.epochs_metrics)
        return self.metrics

    def truncate_checkpoints(self, **kwargs: Any) -> None:
        while len(self.last_checkpoints) > self.save_n_last:
            self._discard(self.last_checkpoints.pop(0)[0])

    def _kept_paths(self) -> list[str]:
        return [path for path, _ in self.last_checkpoints]

    def process_checkpoint(
        self, logdir: Any, checkpoint: dict[str, Any], batch_values: dict[str, float]
    ) -> None:
        path = self._write(logdir, checkpoint, self.get_checkpoint_suffix(checkpoint))
        self.last_checkpoints.append((path, batch_values))
        self.epochs_metrics.append(batch_values)
        self.truncate_checkpoints()
        self.save_metric(logdir, self.get_metric())

    def on_stage_start(self, state: RunnerState) -> None:
        self._join_stage(state._host)
        self.last_checkpoints, self.epochs_metrics, self.metrics = [], [], {}
        if state.logdir is None:
            notify("IterationCheckpointCallback saves nothing without a logdir")
        if self.stage_restart:
            self._iteration_counter = 0

    def on_batch_end(self, state: RunnerState) -> None:
        self._iteration_counter += 1
        if self._iteration_counter % self.num_iters == 0 and state.logdir is not None:
            self._host = state._host
            checkpoint = self._pack(state, epoch_metrics=None, valid_metrics=None)
            self._save_iteration(state, checkpoint)

    def _save_iteration(self, state: RunnerState, checkpoint: dict[str, Any]) -> None:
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
