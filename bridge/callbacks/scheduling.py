"""Stepping schedulers, and setting the rate by formula."""

from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from bridge.base.state import Stateful, keys
from bridge.contrib.schedulers import BatchScheduler, OneCycleLRWithWarmup
from bridge.errors import UsageError, suggest
from bridge.notices import notify
from bridge.utils.optimizers import get_optimizer_momentum

_MODES = ("batch", "epoch")


def begin_schedule(scheduler: Any, mode: str | None) -> str:
    """The mode in force. Only Catalyst's own batch schedulers step per batch unasked."""
    mode = mode or ("batch" if isinstance(scheduler, BatchScheduler) else "epoch")
    if mode not in _MODES:
        raise UsageError(f"`{mode}` is not a scheduler mode", fix=suggest(mode, _MODES))
    if _counts_in_epochs(scheduler, mode):
        scheduler.reset()
    return mode


def stretch_to_loader(
    scheduler: Any,
    mode: str | None,
    loader_length: int,
    position: int,
    epochs_done: int | None = None,
) -> None:
    """A one-cycle schedule is given in epochs, and laid over each training loader as it starts.

    `position` is the epoch of the cycle that the release goes on from, after `epochs_done`.
    """
    if not _counts_in_epochs(scheduler, mode):
        return
    if not loader_length:
        raise UsageError("OneCycleLRWithWarmup needs a training loader that has a length")
    scheduler.recalculate(loader_length, position)
    if epochs_done is not None and epochs_done < min(position, scheduler.num_steps):
        notify(
            "OneCycleLRWithWarmup runs ahead, as in this release, so its cycle of "
            f"{scheduler.num_steps} epochs ends early and may miss its peak. For a whole cycle, "
            "step it with mode='epoch', or use PyTorch's OneCycleLR"
        )


def _counts_in_epochs(scheduler: Any, mode: str | None) -> bool:
    return mode == "batch" and isinstance(scheduler, OneCycleLRWithWarmup)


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


class RateFormula:
    """Mixin: sets every group's rate and momentum to what `calc_lr` and `calc_momentum` give."""

    init_lr: float = 0

    def calc_lr(self) -> float | None:
        """The next rate, or None to leave it."""

    def calc_momentum(self) -> float | None:
        """The next momentum, or None to leave it."""

    @staticmethod
    def _update_lr(optimizer: Optimizer, new_lr: float) -> None:
        for group in optimizer.param_groups:
            group["lr"] = new_lr

    @staticmethod
    def _update_momentum(optimizer: Optimizer, new_momentum: float) -> None:
        for group in optimizer.param_groups:
            if "betas" in group:
                group["betas"] = (new_momentum, *group["betas"][1:])
            else:
                group["momentum"] = new_momentum

    def _update_optimizer(self, optimizer: Optimizer) -> tuple[float | None, float | None]:
        """The new rate, if one was set, and the momentum in force."""
        if (rate := self.calc_lr()) is not None:
            self._update_lr(optimizer, rate)
        if (momentum := self.calc_momentum()) is not None:
            self._update_momentum(optimizer, momentum)
        return rate, get_optimizer_momentum(optimizer)


class RateSweep(Stateful, RateFormula):
    """Mixin: the learning-rate finder's walk from the optimizer's rate to `final_lr`."""

    _state_keys = keys("iteration")

    def _plan_sweep(self, final_lr: float, scale: str, num_steps: int | None) -> None:
        if scale not in ("log", "linear"):
            raise UsageError(f"`{scale}` is not a scale", fix="choose from linear, log")
        self.final_lr = final_lr
        self.scale = scale
        self.num_steps = num_steps
        self.iteration = 0

    def _span_loader(self, loader_length: int) -> None:
        self.num_steps = self.num_steps or loader_length
        if not self.num_steps:
            raise UsageError("LRFinder needs `num_steps` for a loader that has no length")
        self.multiplier = (self.final_lr / self.init_lr) ** (1 / self.num_steps)
        self.lr_step = (self.final_lr - self.init_lr) / self.num_steps

    @property
    def _sweep_is_over(self) -> bool:
        return self.num_steps is not None and self.iteration > self.num_steps

    def calc_lr(self) -> float:
        done, self.iteration = self.iteration, self.iteration + 1
        if self.scale == "log":
            return self.init_lr * self.multiplier**done
        return self.init_lr + self.lr_step * done
