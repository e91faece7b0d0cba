"""Callbacks that change the learning rate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bridge.base.lookup import component, loader_metric
from bridge.callbacks import scheduling
from bridge.callbacks.flow import passes_over_epoch
from bridge.callbacks.optimization import rates_of
from bridge.errors import UsageError
from bridge.generations.v22.callback import ISchedulerCallback
from bridge.utils.optimizers import get_optimizer_momentum_list

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


def _rates_in_force(scheduler: Any) -> tuple[list[Any], list[Any]]:
    rates = [group["lr"] for group in scheduler.optimizer.param_groups]
    return rates, get_optimizer_momentum_list(scheduler.optimizer)


class SchedulerCallback(ISchedulerCallback):
    """Steps a scheduler after each epoch or training batch, and reports the new rate."""

    def __init__(
        self,
        scheduler_key: str | None = None,
        mode: str | None = None,
        loader_key: str | None = None,
        metric_key: str | None = None,
    ) -> None:
        super().__init__()
        self.scheduler_key = scheduler_key
        self.mode = mode
        self.loader_key = loader_key
        self.metric_key = metric_key
        self.scheduler: Any = None

    @staticmethod
    def _scheduler_step(scheduler: Any, reduced_metric: Any = None) -> tuple[list[Any], list[Any]]:
        """Step, and return each group's rate and momentum."""
        scheduling.advance(scheduler, reduced_metric)
        return _rates_in_force(scheduler)

    def _update_lr_and_momentum_in_metrics_dict(
        self, metrics_dict: dict[str, Any], lr_list: list[Any], momentum_list: list[Any]
    ) -> None:
        suffix = "" if self.scheduler_key is None else f"/{self.scheduler_key}"
        first = {f"lr{suffix}": lr_list[0], f"momentum{suffix}": momentum_list[0]}
        metrics_dict.update({name: it for name, it in first.items() if it is not None})

    def make_batch_step(self, runner: IRunner) -> None:
        stepped = self._scheduler_step(scheduler=self.scheduler)
        self._update_lr_and_momentum_in_metrics_dict(runner.batch_metrics, *stepped)

    def make_epoch_step(self, runner: IRunner) -> None:
        if scheduling.needs_metric(self.scheduler):
            score = loader_metric(runner.epoch_metrics, self.loader_key, self.metric_key)
        else:  # only a subclass's `_scheduler_step` has a use for it
            score = runner.epoch_metrics.get(self.loader_key or "", {}).get(self.metric_key)
        stepped = self._scheduler_step(scheduler=self.scheduler, reduced_metric=score)
        self._update_lr_and_momentum_in_metrics_dict(runner.epoch_metrics["_epoch_"], *stepped)

    def on_experiment_start(self, runner: IRunner) -> None:
        self.scheduler = component(runner, "scheduler", self.scheduler_key, self)
        if scheduling.needs_metric(self.scheduler) and None in (self.loader_key, self.metric_key):
            raise UsageError(
                "ReduceLROnPlateau has no metric to go by",
                fix="pass `valid_loader` and `valid_metric`, or `loader_key` and `metric_key`",
            )
        self.mode = scheduling.begin_schedule(self.scheduler, self.mode)
        self._follows_validations = scheduling.needs_metric(self.scheduler)

    def on_loader_start(self, runner: IRunner) -> None:
        if runner.is_train_loader:
            length, position = runner.loader_batch_len, self._steps_taken(runner, "batch")
            done = self._steps_taken(runner, "epoch") - 1
            scheduling.stretch_to_loader(self.scheduler, self.mode, length, position, done)

    def on_batch_end(self, runner: IRunner) -> None:
        if self.mode == "batch" and runner.is_train_loader:
            self.make_batch_step(runner=runner)

    def on_epoch_end(self, runner: IRunner) -> None:
        if self.mode != "epoch":
            return
        if scheduling.needs_metric(self.scheduler) and passes_over_epoch(self, runner):
            rates = _rates_in_force(self.scheduler)
            self._update_lr_and_momentum_in_metrics_dict(runner.epoch_metrics["_epoch_"], *rates)
        else:
            self.make_epoch_step(runner=runner)


class ILRUpdater(scheduling.RateFormula, ISchedulerCallback):
    """Sets the rate from `calc_lr` at the start of a training loader and after each batch."""

    def __init__(self, optimizer_key: str | None = None) -> None:
        super().__init__()
        self.optimizer_key = optimizer_key
        self.optimizer: Any = None

    def update_optimizer(self, runner: IRunner) -> None:
        self._update_optimizer(optimizer=self.optimizer)
        runner.batch_metrics.update(rates_of(self.optimizer, self.optimizer_key, separator="_"))

    def on_experiment_start(self, runner: IRunner) -> None:
        self.optimizer = component(runner, "optimizer", self.optimizer_key, self)
        self.init_lr = self.optimizer.param_groups[0]["lr"]

    def on_loader_start(self, runner: IRunner) -> None:
        if runner.is_train_loader:
            self.update_optimizer(runner=runner)

    on_batch_end = on_loader_start


class LRFinder(scheduling.RateSweep, ILRUpdater):
    """Raises the rate batch by batch up to `final_lr`, then interrupts the run."""

    def __init__(
        self,
        final_lr: float,
        scale: str = "log",
        num_steps: int | None = None,
        optimizer_key: str | None = None,
    ) -> None:
        super().__init__(optimizer_key)
        self._plan_sweep(final_lr, scale, num_steps)

    def on_experiment_start(self, runner: IRunner) -> None:
        super().on_experiment_start(runner)
        self.iteration = 0

    def on_loader_start(self, runner: IRunner) -> None:
        if runner.is_train_loader:
            self._span_loader(runner.loader_batch_len)
        super().on_loader_start(runner)

    def on_batch_end(self, runner: IRunner) -> None:
        super().on_batch_end(runner)
        if self._sweep_is_over:
            raise KeyboardInterrupt("End of LRFinder")
