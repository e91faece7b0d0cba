"""Callbacks that change the learning rate."""

import warnings
from typing import Any

from bridge.base.lookup import component, pick
from bridge.callbacks import scheduling
from bridge.generations.v19.callbacks.cautions import warn_of_one_cycle
from bridge.generations.v20.callback import Callback, release_order
from bridge.generations.v20.callbacks.periods import skips_validation
from bridge.generations.v20.release import quirks
from bridge.notices import notify
from bridge.utils.optimizers import defaults_of, get_optimizer_momentum, get_optimizer_momentum_list


def _log_rates(metrics: dict[str, Any], rates: tuple[Any, Any], key: Any, separator: str) -> None:
    """Each of `rates` is a number, None, or a list with one for each group."""
    for name, rate in zip(("lr", "momentum"), rates, strict=True):
        first = rate[0] if isinstance(rate, list | tuple) else rate
        if first is not None:
            metrics[name if key is None else f"{name}{separator}{key}"] = first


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
    optimizer = scheduler.optimizer
    if quirks().logs_get_lr:
        return _claimed_rate(scheduler), get_optimizer_momentum(optimizer)
    return [it["lr"] for it in optimizer.param_groups], get_optimizer_momentum_list(optimizer)


class ISchedulerCallback(Callback):
    """Marks a callback that takes the place of the default `SchedulerCallback`."""


class SchedulerCallback(ISchedulerCallback):
    """Steps a scheduler after each epoch, or after each training batch."""

    def __init__(
        self,
        scheduler_key: str | None = None,
        mode: str | None = None,
        reduced_metric: str | None = None,
    ) -> None:
        super().__init__(release_order("scheduler"))
        self.scheduler_key, self.mode = scheduler_key, mode
        self.reduced_metric = reduced_metric or quirks().plateau_metric

    @staticmethod
    def _scheduler_step(scheduler: Any, reduced_metric: Any = None) -> tuple[Any, Any]:
        scheduling.advance(scheduler, reduced_metric)
        return _rates_to_log(scheduler)

    def _update_lr_and_momentum_in_metrics_dict(
        self, metrics_dict: dict[str, Any], lr_list: Any, momentum_list: Any
    ) -> None:
        separator = "/" if quirks().logs_optimizer_rates else "_"
        _log_rates(metrics_dict, (lr_list, momentum_list), self.scheduler_key, separator)

    def step_batch(self, runner: Any) -> None:
        rates = self._scheduler_step(scheduler=self._scheduler)
        self._update_lr_and_momentum_in_metrics_dict(runner.batch_metrics, *rates)

    def step_epoch(self, runner: Any) -> None:
        if scheduling.needs_metric(self._scheduler):
            pick(runner.valid_metrics, self.reduced_metric, "validation metric")
        score = runner.valid_metrics.get(self.reduced_metric)
        rates = self._scheduler_step(scheduler=self._scheduler, reduced_metric=score)
        self._update_lr_and_momentum_in_metrics_dict(runner.epoch_metrics, *rates)

    def on_stage_start(self, runner: Any) -> None:
        self.reduced_metric = self.reduced_metric or runner.main_metric
        self._scheduler = component(runner, "scheduler", self.scheduler_key, self)
        self.mode = scheduling.begin_schedule(self._scheduler, self.mode)
        self._follows_validations = scheduling.needs_metric(self._scheduler)
        ahead = quirks().one_cycle_epochs_ahead
        warn_of_one_cycle(self._scheduler, self.mode, runner.num_epochs, ahead)

    def on_loader_start(self, runner: Any) -> None:
        if runner.is_train_loader:
            epochs_done = runner.epoch - 1 + quirks().one_cycle_epochs_ahead
            scheduling.stretch_to_loader(self._scheduler, self.mode, runner.loader_len, epochs_done)

    def on_batch_end(self, runner: Any) -> None:
        if self.mode == "batch" and runner.is_train_loader:
            self.step_batch(runner)

    def on_epoch_end(self, runner: Any) -> None:
        if self.mode != "epoch":
            return
        if quirks().left_schedulers_idle and not runner.is_train_loader:
            notify("the scheduler steps after each epoch; this Catalyst never did after validation")
        if scheduling.needs_metric(self._scheduler) and skips_validation(runner):
            rates = _rates_to_log(self._scheduler)
            self._update_lr_and_momentum_in_metrics_dict(runner.epoch_metrics, *rates)
        else:
            self.step_epoch(runner)


class LRUpdater(scheduling.RateFormula, Callback):
    """Sets the rate from `calc_lr` at the start of a training loader and after each batch."""

    def __init__(self, optimizer_key: str | None = None) -> None:
        super().__init__(release_order("scheduler"))
        self.optimizer_key = optimizer_key

    def update_optimizer(self, runner: Any) -> None:
        rates = self._update_optimizer(optimizer=self._optimizer)
        _log_rates(runner.batch_metrics, rates, self.optimizer_key, "_")

    def on_stage_start(self, runner: Any) -> None:
        self._optimizer = component(runner, "optimizer", self.optimizer_key, self)
        self.init_lr = defaults_of(self._optimizer)["lr"]

    def on_loader_start(self, runner: Any) -> None:
        if runner.is_train_loader:
            self.update_optimizer(runner)

    on_batch_end = on_loader_start


class LRFinder(scheduling.RateSweep, LRUpdater):
    """Raises the rate batch by batch up to `final_lr`, then ends the run with an exception."""

    def __init__(
        self,
        final_lr: float,
        scale: str = "log",
        num_steps: int | None = None,
        optimizer_key: str | None = None,
    ) -> None:
        super().__init__(optimizer_key)
        self._plan_sweep(final_lr, scale, num_steps)

    @property
    def find_iter(self) -> int:
        return self.iteration

    @find_iter.setter
    def find_iter(self, value: int) -> None:
        self.iteration = value

    def on_stage_start(self, runner: Any) -> None:
        super().on_stage_start(runner)
        self.iteration = 0

    def on_loader_start(self, runner: Any) -> None:
        if runner.is_train_loader:
            self._span_loader(runner.loader_len)
        super().on_loader_start(runner)

    def on_batch_end(self, runner: Any) -> None:
        super().on_batch_end(runner)
        if self._sweep_is_over:
            raise NotImplementedError("End of LRFinder")
