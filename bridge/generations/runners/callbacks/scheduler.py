"""Callbacks that change the learning rate."""

from typing import Any

from bridge.callbacks import scheduling
from bridge.callbacks.optimization import rates_of
from bridge.callbacks.rates import RateFormula
from bridge.descriptions import Watch
from bridge.descriptions.optimization import SchedulerStep
from bridge.errors import UsageError
from bridge.generations.runners.callback import RunnerCallback
from bridge.generations.runners.state import RunnerState
from bridge.notices import notify
from bridge.runtime.stage import is_training_loader


class SchedulerStepping(scheduling.Scheduling, RunnerCallback):
    """Steps a scheduler after each epoch or training batch, and reports the new rate."""

    def __init__(
        self,
        scheduler_key: str | None = None,
        mode: scheduling.Mode | None = None,
        loader_key: str | None = None,
        metric_key: str | None = None,
    ) -> None:
        super().__init__(scheduler_key, mode)
        self.loader_key, self.metric_key = loader_key, metric_key
        self.scheduler: Any = None

    def describe(self) -> SchedulerStep:
        return SchedulerStep(
            scheduler_key=self.scheduler_key,
            interval=self.mode,
            watch=Watch(loader=self.loader_key, metric=self.metric_key),
            cycle_position="batches_done",
            rate_suffix="" if self.scheduler_key is None else f"/{self.scheduler_key}",
        )

    @staticmethod
    def _scheduler_step(scheduler: Any, reduced_metric: Any = None) -> tuple[list[Any], list[Any]]:
        """Step, and return each group's rate and momentum."""
        scheduling.advance(scheduler, reduced_metric)
        return scheduling.rates_in_force(scheduler)

    def _update_lr_and_momentum_in_metrics_dict(
        self, metrics_dict: dict[str, Any], lr_list: list[Any], momentum_list: list[Any]
    ) -> None:
        scheduling.log_rates(metrics_dict, lr_list, momentum_list, self.scheduler_key, "/")

    def make_batch_step(self, runner: RunnerState) -> None:
        if self._steps_by_batch_score(self.scheduler):
            score = self._batch_score(runner, self.metric_key)
            rates = self._scheduler_step(scheduler=self.scheduler, reduced_metric=score)
        else:
            rates = self._scheduler_step(scheduler=self.scheduler)
        self._update_lr_and_momentum_in_metrics_dict(runner.batch_metrics, *rates)

    def make_epoch_step(self, runner: RunnerState) -> None:
        if scheduling.needs_metric(self.scheduler):
            score = self._run_view(runner).score(self.metric_key, self.loader_key)
        else:  # only a subclass's `_scheduler_step` has a use for it
            score = runner.epoch_metrics.get(self.loader_key or "", {}).get(self.metric_key)
        rates = self._scheduler_step(scheduler=self.scheduler, reduced_metric=score)
        self._update_lr_and_momentum_in_metrics_dict(runner.epoch_metrics["_epoch_"], *rates)

    def _begin_stage(self, runner: RunnerState) -> None:
        self.scheduler = self._begin_schedule(runner)
        if self._steps_by_batch_score(self.scheduler):
            if self.metric_key is None or not is_training_loader(self.loader_key or "train"):
                raise UsageError(
                    "per batch, ReduceLROnPlateau goes by a metric of the training batches",
                    fix="pass `metric_key` and the training loader's key, or step it per epoch",
                )
        elif scheduling.needs_metric(self.scheduler) and None in (self.loader_key, self.metric_key):
            raise UsageError(
                "ReduceLROnPlateau has no metric to go by",
                fix="pass `valid_loader` and `valid_metric`, or `loader_key` and `metric_key`",
            )

    def on_batch_end(self, runner: RunnerState) -> None:
        if self.mode == "batch" and runner.is_train_loader:
            self.make_batch_step(runner=runner)

    @property
    def _plateau_loader(self) -> str | None:
        return self.loader_key

    def _scheduler_of(self, runner: RunnerState) -> Any:
        return self.scheduler

    def _cycle_position(self, runner: RunnerState) -> int:
        run, length = self._run_view(runner), self.scheduler.num_steps
        if run.epoch - 1 < min(run.batches_done, length):
            notify(
                "OneCycleLRWithWarmup runs ahead, as in this release, so its cycle of "
                f"{length} epochs ends early and may miss its peak. For a whole cycle, "
                "step it with mode='epoch', or use PyTorch's OneCycleLR"
            )
        return run.batches_done

    def _step_after_epoch(self, runner: RunnerState) -> None:
        self.make_epoch_step(runner=runner)

    def _pass_over_epoch(self, runner: RunnerState) -> None:
        rates = scheduling.rates_in_force(self.scheduler)
        self._update_lr_and_momentum_in_metrics_dict(runner.epoch_metrics["_epoch_"], *rates)


class RateUpdating(RateFormula, RunnerCallback):
    """Sets the rate from `calc_lr` at the start of a training loader and after each batch."""

    optimizer: Any = None

    def update_optimizer(self, runner: RunnerState) -> None:
        self._update_optimizer(optimizer=self.optimizer)
        runner.batch_metrics.update(rates_of(self.optimizer, self.optimizer_key, separator="_"))

    def _begin_stage(self, runner: RunnerState) -> None:
        self.optimizer = self._run_view(runner).component("optimizer", self.optimizer_key, self)
        self.init_lr = self.optimizer.param_groups[0]["lr"]
