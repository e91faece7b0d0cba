"""Callbacks that change the learning rate."""

from typing import Any

from bridge.callbacks.rates import RateFormula, RateSweep
from bridge.callbacks.scheduling import Mode, Scheduling, advance, needs_metric
from bridge.contrib.schedulers import OneCycleLRWithWarmup
from bridge.descriptions import Watch
from bridge.descriptions.optimization import SchedulerStep
from bridge.generations.experiments.callbacks.scheduler import warn_of_one_cycle
from bridge.generations.v19.callback import Callback
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState
from bridge.generations.v19.view import View
from bridge.notices import notify
from bridge.utils.optimizers import defaults_of, get_optimizer_momentum


class SchedulerCallback(Scheduling, Callback):
    """Steps a scheduler after each epoch, or after each batch of any loader."""

    def __init__(
        self,
        scheduler_key: str | None = None,
        mode: Mode | None = None,
        reduce_metric: str = "loss",
    ) -> None:
        super().__init__(scheduler_key, mode)
        self.reduce_metric = reduce_metric

    def describe(self) -> SchedulerStep:
        return SchedulerStep(
            scheduler_key=self.scheduler_key,
            interval=self.mode,
            watch=Watch(metric=self.reduce_metric),
            steps_on_validation=quirks().batch_scheduler_steps_on_validation,
        )

    @property
    def _needs_whole_loader(self) -> bool:
        """On shares of a validation, each rank would take another number of steps."""
        return self.mode == "batch" and quirks().batch_scheduler_steps_on_validation

    def _scheduler_of(self, state: RunnerState) -> Any:
        return state.get_key(key="scheduler", inner_key=self.scheduler_key)

    def _cycle_position(self, state: RunnerState) -> int:
        return state.stage_epoch

    def _step_after_epoch(self, state: RunnerState) -> None:
        self.step(state=state)

    @staticmethod
    def _scheduler_step(scheduler: Any, valid_metric: Any = None) -> tuple[float, float | None]:
        advance(scheduler, valid_metric)
        optimizer = scheduler.optimizer
        return optimizer.param_groups[0]["lr"], get_optimizer_momentum(optimizer)

    def step(self, state: RunnerState) -> None:
        run, scheduler = View(state), self._scheduler_of(state)
        scores = run.valid_metrics
        is_needed = scores and needs_metric(scheduler)
        score = run.score(self.reduce_metric) if is_needed else scores.get(self.reduce_metric)
        rates = self._scheduler_step(scheduler=scheduler, valid_metric=score)
        run.log_rates(*rates, self.scheduler_key)

    def on_stage_start(self, state: RunnerState) -> None:
        scheduler = self._begin_schedule(state)
        warn_of_one_cycle(scheduler, View(state))
        if self._needs_whole_loader and not isinstance(scheduler, OneCycleLRWithWarmup):
            notify(
                f"as in this Catalyst, the {type(scheduler).__name__} also steps on validation "
                "batches, so a schedule that is sized by training batches ends early"
            )

    def on_batch_end(self, state: RunnerState) -> None:
        if self.mode == "batch" and (self._needs_whole_loader or state.need_backward):
            self.step(state=state)


class LRUpdater(RateFormula, Callback):
    """Sets the rate from `calc_lr` at the start of a training loader and after each batch."""

    def update_optimizer(self, state: RunnerState) -> None:
        if state.need_backward:
            optimizer = state.get_key(key="optimizer", inner_key=self.optimizer_key)
            View(state).log_rates(*self._update_optimizer(optimizer=optimizer), self.optimizer_key)

    def _begin_stage(self, state: RunnerState) -> None:
        optimizer = View(state).component("optimizer", self.optimizer_key, self)
        self.init_lr = defaults_of(optimizer)["lr"]

    def on_stage_start(self, state: RunnerState) -> None:
        self._begin_stage(state)


class LRFinder(RateSweep, LRUpdater):
    """Raises the rate batch by batch up to `final_lr`, then ends the run with an exception."""
