"""Callbacks that change the learning rate."""

import warnings
from typing import Any

from bridge.callbacks import scheduling
from bridge.callbacks.rates import RateFormula, RateSweep
from bridge.callbacks.view import Runner
from bridge.descriptions import Watch
from bridge.descriptions.optimization import SchedulerStep
from bridge.generations.experiments.callbacks.scheduler import warn_of_one_cycle
from bridge.generations.v20.callback import Callback
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.view import View
from bridge.notices import notify
from bridge.utils.optimizers import defaults_of, get_optimizer_momentum


def _claimed_rate(scheduler: Any) -> float:
    """What `get_lr` says outside a step, where torch's schedulers may decay a second time."""
    if not scheduling.needs_metric(scheduler) and hasattr(scheduler, "get_lr"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            try:
                return scheduler.get_lr()[0]
            except NotImplementedError:
                pass
    return scheduler.optimizer.param_groups[0]["lr"]


def _rates_to_log(scheduler: Any) -> tuple[Any, Any]:
    if quirks().logs_get_lr:
        return _claimed_rate(scheduler), get_optimizer_momentum(scheduler.optimizer)
    return scheduling.rates_in_force(scheduler)


class ISchedulerCallback(Callback):
    """Marks a callback that takes the place of the default `SchedulerCallback`."""


class SchedulerCallback(scheduling.Scheduling, ISchedulerCallback):
    """Steps a scheduler after each epoch, or after each training batch."""

    def __init__(
        self,
        scheduler_key: str | None = None,
        mode: scheduling.Mode | None = None,
        reduced_metric: str | None = None,
    ) -> None:
        super().__init__(scheduler_key, mode)
        self.reduced_metric = reduced_metric or quirks().plateau_metric

    def describe(self) -> SchedulerStep:
        separator = "/" if quirks().logs_optimizer_rates else "_"
        return SchedulerStep(
            rate_suffix="" if self.scheduler_key is None else f"{separator}{self.scheduler_key}",
            scheduler_key=self.scheduler_key,
            interval=self.mode,
            watch=Watch(metric=self.reduced_metric),
            cycle_epochs_ahead=quirks().one_cycle_epochs_ahead,
        )

    @staticmethod
    def _scheduler_step(scheduler: Any, reduced_metric: Any = None) -> tuple[Any, Any]:
        scheduling.advance(scheduler, reduced_metric)
        return _rates_to_log(scheduler)

    def _update_lr_and_momentum_in_metrics_dict(
        self, metrics_dict: dict[str, Any], lr_list: Any, momentum_list: Any
    ) -> None:
        separator = "/" if quirks().logs_optimizer_rates else "_"
        scheduling.log_rates(metrics_dict, lr_list, momentum_list, self.scheduler_key, separator)

    def step_batch(self, runner: StageFields) -> None:
        if self._steps_by_batch_score(self._scheduler):
            score = self._batch_score(runner, self.reduced_metric)
            rates = self._scheduler_step(scheduler=self._scheduler, reduced_metric=score)
        else:
            rates = self._scheduler_step(scheduler=self._scheduler)
        self._update_lr_and_momentum_in_metrics_dict(runner.batch_metrics, *rates)

    def step_epoch(self, runner: StageFields) -> None:
        if scheduling.needs_metric(self._scheduler):
            score = View(runner).score(self.reduced_metric)
        else:  # only a subclass's `_scheduler_step` has a use for it
            score = runner.valid_metrics.get(self.reduced_metric or "")
        rates = self._scheduler_step(scheduler=self._scheduler, reduced_metric=score)
        self._update_lr_and_momentum_in_metrics_dict(runner.epoch_metrics, *rates)

    def on_stage_start(self, runner: StageFields) -> None:
        self.reduced_metric = self.reduced_metric or runner.main_metric
        self._scheduler = self._begin_schedule(runner)
        ahead = quirks().one_cycle_epochs_ahead if self.mode == "batch" else 0
        warn_of_one_cycle(self._scheduler, View(runner), ahead)

    def on_batch_end(self, runner: StageFields) -> None:
        if self.mode == "batch" and View(runner).is_training:
            self.step_batch(runner)

    def on_epoch_end(self, runner: Runner) -> None:
        if self.mode == "epoch" and quirks().left_schedulers_idle and not View(runner).is_training:
            notify("the scheduler steps after each epoch; this Catalyst never did after validation")
        super().on_epoch_end(runner)

    def _scheduler_of(self, _: object) -> Any:
        return self._scheduler

    def _cycle_position(self, runner: StageFields) -> int:
        return runner.epoch - 1 + quirks().one_cycle_epochs_ahead

    def _step_after_epoch(self, runner: StageFields) -> None:
        self.step_epoch(runner)

    def _pass_over_epoch(self, runner: StageFields) -> None:
        rates = _rates_to_log(self._scheduler)
        self._update_lr_and_momentum_in_metrics_dict(runner.epoch_metrics, *rates)


class LRUpdater(RateFormula, Callback):
    """Sets the rate from `calc_lr` at the start of a training loader and after each batch."""

    def update_optimizer(self, runner: StageFields) -> None:
        rates = self._update_optimizer(optimizer=self._optimizer)
        scheduling.log_rates(runner.batch_metrics, *rates, self.optimizer_key, "_")

    def _begin_stage(self, runner: StageFields) -> None:
        self._optimizer = View(runner).component("optimizer", self.optimizer_key, self)
        self.init_lr = defaults_of(self._optimizer)["lr"]

    def on_stage_start(self, runner: StageFields) -> None:
        self._begin_stage(runner)


class LRFinder(RateSweep, LRUpdater):
    """Raises the rate batch by batch up to `final_lr`, then ends the run with an exception."""
