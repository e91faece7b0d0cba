"""Callbacks that change the learning rate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bridge.base.lookup import component, pick
from bridge.callbacks import scheduling
from bridge.contrib.schedulers import OneCycleLRWithWarmup
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.generations.v19.callbacks.cautions import warn_of_one_cycle
from bridge.generations.v19.release import quirks
from bridge.notices import notify
from bridge.utils.optimizers import defaults_of, get_optimizer_momentum

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


def _report_rates(state: RunnerState, rates: tuple[Any, Any], key: str | None) -> None:
    for name, value in zip(("lr", "momentum"), rates, strict=True):
        # With one optimizer the field is a number, even if schedulers have keys.
        state.set_key(value, name, key if isinstance(getattr(state, name), dict) else None)


class SchedulerCallback(Callback):
    """Steps a scheduler after each epoch, or after each batch of any loader."""

    def __init__(
        self, scheduler_key: str | None = None, mode: str | None = None, reduce_metric: str = "loss"
    ) -> None:
        super().__init__(CallbackOrder.Scheduler)
        self.scheduler_key, self.mode, self.reduce_metric = scheduler_key, mode, reduce_metric

    @staticmethod
    def _scheduler_step(scheduler: Any, valid_metric: Any = None) -> tuple[float, float | None]:
        scheduling.advance(scheduler, valid_metric)
        optimizer = scheduler.optimizer
        return optimizer.param_groups[0]["lr"], get_optimizer_momentum(optimizer)

    def step(self, state: RunnerState) -> None:
        scheduler = state.get_key("scheduler", self.scheduler_key)
        scores = state.metrics.valid_values or {}
        if scores and scheduling.needs_metric(scheduler):
            pick(scores, self.reduce_metric, "validation metric")
        score = scores.get(self.reduce_metric)
        rates = self._scheduler_step(scheduler=scheduler, valid_metric=score)
        _report_rates(state, rates, self.scheduler_key)

    def on_stage_start(self, state: RunnerState) -> None:
        scheduler = component(state, "scheduler", self.scheduler_key, self)
        self.mode = scheduling.begin_schedule(scheduler, self.mode)
        self._follows_validations = scheduling.needs_metric(scheduler)
        warn_of_one_cycle(scheduler, self.mode, state.num_epochs)
        if self._needs_whole_loader and not isinstance(scheduler, OneCycleLRWithWarmup):
            notify(
                f"as in this Catalyst, the {type(scheduler).__name__} also steps on validation "
                "batches, so a schedule that is sized by training batches ends early"
            )

    def on_loader_start(self, state: RunnerState) -> None:
        if state.loader_name.startswith("train"):
            scheduler = state.get_key("scheduler", self.scheduler_key)
            scheduling.stretch_to_loader(scheduler, self.mode, state.loader_len, state.stage_epoch)

    @property
    def _needs_whole_loader(self) -> bool:
        """On shares of a validation, each rank would take another number of steps."""
        return self.mode == "batch" and quirks().batch_scheduler_steps_on_validation

    def on_batch_end(self, state: RunnerState) -> None:
        counts = state.need_backward or quirks().batch_scheduler_steps_on_validation
        if self.mode == "batch" and counts:
            self.step(state=state)

    def on_epoch_end(self, state: RunnerState) -> None:
        if self.mode == "epoch":
            self.step(state=state)


class LRUpdater(scheduling.RateFormula, Callback):
    """Sets the rate from `calc_lr` at the start of a training loader and after each batch."""

    def __init__(self, optimizer_key: str | None = None) -> None:
        super().__init__(CallbackOrder.Scheduler)
        self.optimizer_key = optimizer_key

    def update_optimizer(self, state: RunnerState) -> None:
        if state.need_backward:
            optimizer = state.get_key("optimizer", self.optimizer_key)
            _report_rates(state, self._update_optimizer(optimizer=optimizer), self.optimizer_key)

    def on_stage_start(self, state: RunnerState) -> None:
        self.init_lr = defaults_of(component(state, "optimizer", self.optimizer_key, self))["lr"]

    def on_loader_start(self, state: RunnerState) -> None:
        if state.need_backward:
            self.update_optimizer(state=state)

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

    def on_stage_start(self, state: RunnerState) -> None:
        super().on_stage_start(state)
        self.iteration = 0

    def on_loader_start(self, state: RunnerState) -> None:
        if state.need_backward:
            self._span_loader(state.loader_len)
        super().on_loader_start(state)

    def on_batch_end(self, state: RunnerState) -> None:
        super().on_batch_end(state)
        if self._sweep_is_over:
            raise NotImplementedError("End of LRFinder")
