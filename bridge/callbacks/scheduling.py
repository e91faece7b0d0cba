"""Stepping a scheduler."""

from typing import Any, Literal

from torch.optim.lr_scheduler import ReduceLROnPlateau

from bridge.base.distributed import get_world_size
from bridge.base.introspection import is_ours
from bridge.base.lookup import pick
from bridge.base.numbers import as_number
from bridge.callbacks.base import BaseCallback
from bridge.callbacks.view import Runner
from bridge.contrib.schedulers import BatchScheduler, OneCycleLRWithWarmup
from bridge.errors import UsageError, suggest
from bridge.utils.optimizers import get_optimizer_momentum_list

Mode = Literal["batch", "epoch"]
_MODES = ("batch", "epoch")


def needs_metric(scheduler: Any) -> bool:
    return isinstance(scheduler, ReduceLROnPlateau)


def advance(scheduler: Any, metric: Any = None) -> None:
    if not needs_metric(scheduler):
        scheduler.step()
    elif metric is None:
        raise UsageError(
            "ReduceLROnPlateau has no metric to go by",
            fix="step it per epoch, and name a validation metric on its SchedulerCallback",
        )
    else:
        scheduler.step(metric)


def rates_in_force(scheduler: Any) -> tuple[Any, Any]:
    """The rate and the momentum of each group."""
    optimizer = scheduler.optimizer
    return [group["lr"] for group in optimizer.param_groups], get_optimizer_momentum_list(optimizer)


def log_rates(metrics: dict[str, Any], rate: Any, momentum: Any, key: Any, separator: str) -> None:
    """Each is a number, None, or a list of which the first group's value is logged."""
    for name, value in ("lr", rate), ("momentum", momentum):
        first = value[0] if isinstance(value, list | tuple) else value
        if first is not None:
            metrics[name if key is None else f"{name}{separator}{key}"] = first


class Scheduling(BaseCallback):
    """When a scheduler steps. A generation names the methods that step it, and logs the rates."""

    _scheduler_step: Any

    def __init__(self, scheduler_key: str | None, mode: Mode | None) -> None:
        super().__init__(self._order_named("Scheduler"))
        self.scheduler_key, self.mode = scheduler_key, mode

    @property
    def _plateau_loader(self) -> str | None:
        return None

    def _scheduler_of(self, runner: Any) -> Any:
        raise NotImplementedError

    def _cycle_position(self, runner: Any) -> int:
        """The epoch of its cycle that a one-cycle schedule goes on from."""
        raise NotImplementedError

    def _step_after_epoch(self, runner: Any) -> None:
        raise NotImplementedError

    def _pass_over_epoch(self, runner: Any) -> None:
        """In place of a plateau scheduler's step, in an epoch without validation."""

    def _begin_schedule(self, runner: Runner) -> Any:
        """Returns the scheduler. Only Catalyst's own batch schedulers step per batch unasked."""
        scheduler = self._run_view(runner).component("scheduler", self.scheduler_key, self)
        self.mode = self.mode or ("batch" if isinstance(scheduler, BatchScheduler) else "epoch")
        if self.mode not in _MODES:
            fix = suggest(self.mode, _MODES)
            raise UsageError(f"`{self.mode}` is not a scheduler mode", fix=fix)
        if self.mode == "batch" and isinstance(scheduler, OneCycleLRWithWarmup):
            scheduler.reset()
        self._follows_validations = needs_metric(scheduler)
        return scheduler

    def _steps_by_batch_score(self, scheduler: Any) -> bool:
        """A subclass that takes the step itself gets the score that Catalyst gave it."""
        return self.mode == "batch" and needs_metric(scheduler) and is_ours(self._scheduler_step)

    def _batch_score(self, runner: Runner, metric: str | None) -> float | None:
        """What a plateau scheduler goes by when it steps after each training batch."""
        if get_world_size() > 1:
            raise UsageError(
                "ReduceLROnPlateau cannot step per batch on several ranks, whose scores differ",
                fix="step it per epoch",
            )
        return as_number(pick(self._run_view(runner).batch_metrics, metric, "batch metric"))

    def on_loader_start(self, runner: Runner) -> None:
        """A one-cycle schedule is given in epochs, and laid over each training loader."""
        run = self._run_view(runner)
        if self.mode != "batch" or not run.is_train_loader:
            return
        if isinstance(scheduler := self._scheduler_of(runner), OneCycleLRWithWarmup):
            if not run.loader_length:
                raise UsageError("OneCycleLRWithWarmup needs a training loader that has a length")
            scheduler.recalculate(run.loader_length, self._cycle_position(runner))

    def on_epoch_end(self, runner: Runner) -> None:
        if self.mode != "epoch":
            return
        run, is_plateau = self._run_view(runner), needs_metric(self._scheduler_of(runner))
        if is_plateau and run.passes_over_epoch(self, self._plateau_loader):
            self._pass_over_epoch(runner)
        else:
            self._step_after_epoch(runner)
