"""Callbacks that change the learning rate."""

from typing import Any

from bridge.generations.v21.callback import Callback, CallbackOrder, ISchedulerCallback, PerStage
from bridge.generations.v22.callbacks import scheduler as v22


class SchedulerCallback(PerStage, v22.SchedulerCallback, ISchedulerCallback):
    """Steps a scheduler after each epoch or training batch, and reports the new rate."""

    def __init__(
        self,
        scheduler_key: str | None = None,
        mode: str | None = None,
        loader_key: str | None = None,
        metric_key: str | None = None,
    ) -> None:
        super().__init__(scheduler_key, mode, loader_key, metric_key)
        self.order = CallbackOrder.Scheduler


class ILRUpdater(PerStage, v22.ILRUpdater, Callback):
    """Sets the rate from `calc_lr` at the start of a training loader and after each batch."""

    def __init__(self, optimizer_key: str | None = None) -> None:
        super().__init__(optimizer_key)
        self.order = CallbackOrder.Scheduler


class LRFinder(v22.LRFinder, ILRUpdater):
    """Raises the rate batch by batch up to `final_lr`, then interrupts the run."""

    def on_stage_start(self, runner: Any) -> None:
        super().on_stage_start(runner)
        self.iteration = 0
