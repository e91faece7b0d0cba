"""Callbacks that change the learning rate."""

from collections.abc import Mapping
from typing import Any

from bridge.base.introspection import is_ours
from bridge.callbacks.rates import RateFormula, RateSweep
from bridge.callbacks.scheduling import Mode, Scheduling, advance, needs_metric
from bridge.contrib.schedulers import OneCycleLRWithWarmup
from bridge.descriptions import Watch
from bridge.descriptions.optimization import SchedulerStep
from bridge.generations.experiments.callbacks.scheduler import warn_of_one_cycle
from bridge.generations.v19 import schedules
from bridge.generations.v19.callback import Callback
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState
from bridge.generations.v19.view import View
from bridge.notices import notify
from bridge.runtime.stage import is_training_loader
from bridge.utils.optimizers import defaults_of, get_optimizer_momentum


class SchedulerCallback(Scheduling, Callback):
    """Steps a scheduler after each epoch, or after each batch of any loader."""

    _skips_validation = _may_run_out = False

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
            steps_on_validation=self.__steps_on_validation(),
            may_run_out=self._may_run_out,
        )

    def __steps_on_validation(self) -> bool:
        return quirks().batch_scheduler_steps_on_validation and not self._skips_validation

    @property
    def _needs_whole_loader(self) -> bool:
        """On shares of a validation, each rank would take another number of steps."""
        return self.mode == "batch" and self.__steps_on_validation()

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
        if self._steps_by_batch_score(scheduler):
            score = self._batch_score(state, self.reduce_metric)
        elif scores and needs_metric(scheduler):
            score = run.score(self.reduce_metric)
        else:
            score = scores.get(self.reduce_metric)
        rates = self._scheduler_step(scheduler=scheduler, valid_metric=score)
        run.log_rates(*rates, self.scheduler_key)

    def on_stage_start(self, state: RunnerState) -> None:
        warn_of_one_cycle(self._begin_schedule(state), View(state))

    def _plan_steps(
        self, state: RunnerState, loaders: Mapping[str, Any], epochs: int, may_stop_early: bool
    ) -> None:
        """Leave out validation batches where Catalyst could not have got through the stage."""
        self._skips_validation = self._may_run_out = False
        if not self._needs_whole_loader:
            return
        scheduler = self._scheduler_of(state)
        name, validates = type(scheduler).__name__, not all(map(is_training_loader, loaders))
        if all(map(is_ours, (self.on_batch_end, self.step, self._scheduler_step))):
            is_short = validates and schedules.runs_out(scheduler, loaders, epochs)
            self._may_run_out = is_short and may_stop_early
            self._skips_validation = schedules.never_ran(scheduler) or (
                is_short and not may_stop_early
            )
        if self._skips_validation:
            notify(f"the {name} steps on training batches only; this Catalyst failed on it")
        elif not isinstance(scheduler, OneCycleLRWithWarmup):
            notify(
                f"as in this Catalyst, the {name} also steps on validation "
                "batches, so a schedule that is sized by training batches ends early"
            )

    def __hold_final_rate(self, state: RunnerState) -> None:
        notify("the OneCycleLR has run out, where this Catalyst failed; it stays at its final rate")
        optimizer = self._scheduler_of(state).optimizer
        schedules.set_final_rates(optimizer)
        rates = optimizer.param_groups[0]["lr"], get_optimizer_momentum(optimizer)
        View(state).log_rates(*rates, self.scheduler_key)

    def on_batch_end(self, state: RunnerState) -> None:
        if self.mode != "batch" or not (self._needs_whole_loader or state.need_backward):
            return
        if self._may_run_out and schedules.has_ended(self._scheduler_of(state)):
            self.__hold_final_rate(state)
        else:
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
