"""Setting the learning rate by formula."""

from typing import Any, Literal

from torch.optim import Optimizer

from bridge.base.state import Stateful, keys
from bridge.callbacks.base import BaseCallback
from bridge.callbacks.view import Runner
from bridge.descriptions import Description
from bridge.descriptions import optimization as descriptions
from bridge.errors import UsageError, UsageNotImplementedError
from bridge.utils.optimizers import get_optimizer_momentum


class RateFormula(BaseCallback):
    """Applies `calc_lr` and `calc_momentum` as a training loader starts, and after each batch."""

    init_lr: float = 0

    def __init__(self, optimizer_key: str | None = None) -> None:
        super().__init__(self._order_named("Scheduler"))
        self.optimizer_key = optimizer_key

    def describe(self) -> Description:
        return descriptions.RateFormula(
            optimizer_key=self.optimizer_key, rate=self.calc_lr, momentum=self.calc_momentum
        )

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

    def update_optimizer(self, runner: Any) -> None:
        """A generation finds the optimizer, updates it, and logs the rates."""
        raise NotImplementedError

    def _begin_stage(self, runner: Any) -> None:
        """A generation sets `init_lr`."""
        raise NotImplementedError

    def on_loader_start(self, runner: Runner) -> None:
        if self._run_view(runner).is_training:
            self.update_optimizer(runner)

    on_batch_end = on_loader_start


class RateSweep(Stateful, RateFormula):
    """Raises the rate batch by batch up to `final_lr`, then ends the run with an exception."""

    _state_keys = keys("iteration")
    _end_of_sweep: type[BaseException] = NotImplementedError

    def __init__(
        self,
        final_lr: float,
        scale: Literal["log", "linear"] = "log",
        num_steps: int | None = None,
        optimizer_key: str | None = None,
    ) -> None:
        super().__init__(optimizer_key)
        if scale not in ("log", "linear"):
            raise UsageNotImplementedError(
                f"`{scale}` is not a scale", fix="choose from linear, log"
            )
        self.final_lr, self.scale, self.num_steps = final_lr, scale, num_steps
        self.iteration = 0

    def describe(self) -> Description:
        return descriptions.RateSweep(
            optimizer_key=self.optimizer_key,
            final_lr=self.final_lr,
            scale=self.scale,
            steps=self.num_steps,
        )

    @property
    def find_iter(self) -> int:
        """The earlier name of `iteration`."""
        return self.iteration

    @find_iter.setter
    def find_iter(self, value: int) -> None:
        self.iteration = value

    def calc_lr(self) -> float:
        rate = vars(self).get("_calc_lr", self.__on_scale)()
        self.iteration += 1
        return rate

    def __on_scale(self) -> float:
        return self._calc_lr_log() if self.scale == "log" else self._calc_lr_linear()

    # An attribute in Catalyst, so it is replaced by assignment and not by a subclass's method.
    _calc_lr = __on_scale

    def _calc_lr_log(self) -> float:
        return self.init_lr * self.multiplier**self.iteration

    def _calc_lr_linear(self) -> float:
        return self.init_lr + self.lr_step * self.iteration

    def _begin_stage(self, runner: Runner) -> None:
        super()._begin_stage(runner)
        self.iteration = 0

    def on_loader_start(self, runner: Runner) -> None:
        run = self._run_view(runner)
        if run.is_training:
            self.num_steps = self.num_steps or run.loader_length
            if not self.num_steps:
                raise UsageError("LRFinder needs `num_steps` for a loader that has no length")
            self.multiplier = (self.final_lr / self.init_lr) ** (1 / self.num_steps)
            self.lr_step = (self.final_lr - self.init_lr) / self.num_steps
        super().on_loader_start(runner)

    def on_batch_end(self, runner: Runner) -> None:
        super().on_batch_end(runner)
        if self.num_steps is not None and self.iteration > self.num_steps:
            raise self._end_of_sweep("End of LRFinder")
