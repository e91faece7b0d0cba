"""Schedulers that drive an optimizer's momentum along with its rate."""

from abc import ABC
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.optim import Optimizer
from torch.optim.lr_scheduler import _LRScheduler

from bridge.descriptions.components import OneCycleSchedule
from bridge.errors import UsageError
from bridge.utils.optimizers import get_optimizer_momentum, set_optimizer_momentum


class BaseScheduler(_LRScheduler, ABC):
    """A scheduler whose subclasses give `get_momentum` beside `get_lr`."""

    def get_momentum(self) -> Sequence[float]:
        """The momentum of each parameter group at the present step."""
        raise NotImplementedError(f"{type(self).__name__} must define get_momentum()")

    def step(self, epoch: int | None = None) -> None:
        super().step(epoch)
        for index, momentum in enumerate(self.get_momentum()):
            set_optimizer_momentum(self.optimizer, momentum, index=index)

    def state_dict(self) -> dict[str, Any]:
        """The state without NumPy values, which `torch.load` refuses by default."""
        return {key: _without_numpy(value) for key, value in super().state_dict().items()}


class BatchScheduler(BaseScheduler, ABC):
    """A scheduler that `SchedulerCallback` steps after each batch unless told otherwise."""


class OneCycleLRWithWarmup(BatchScheduler):
    """Warm up, anneal and decay along three straight lines, the same for every group.

    The rate passes through `init_lr` and the points of `lr_range`, the momentum through
    `init_momentum` and those of `momentum_range`. Each line includes both its ends, so the value
    where two meet is used twice. Steps are epochs until `recalculate` turns them into batches.
    """

    learning_rates: np.ndarray
    momentums: np.ndarray

    def __init__(
        self,
        optimizer: Optimizer,
        num_steps: int,
        lr_range: Sequence[float] = (1.0, 0.005),
        init_lr: float | None = None,
        warmup_steps: int = 0,
        warmup_fraction: float | None = None,
        decay_steps: int = 0,
        decay_fraction: float | None = None,
        momentum_range: Sequence[float] = (0.8, 0.99, 0.999),
        init_momentum: float | None = None,
    ) -> None:
        self.num_steps = num_steps
        self.warmup_steps = self._calculate_warmup(num_steps, warmup_steps, warmup_fraction)
        self.decay_steps = self._calculate_decay(num_steps, decay_steps, decay_fraction)
        self.lr_annealing_steps = num_steps - self.warmup_steps - self.decay_steps
        if self.lr_annealing_steps < 0:
            raise UsageError(
                f"warmup and decay together take more than num_steps={num_steps}",
                fix="raise `num_steps`, which includes them both",
            )
        self.has_warmup, self.has_decay = bool(self.warmup_steps), bool(self.decay_steps)

        first_rate = optimizer.defaults["lr"] if init_lr is None else init_lr
        self.lr_range = _corners("lr_range", first_rate, lr_range)
        if init_momentum is None:
            # An optimizer without momentum ignores this schedule.
            init_momentum = get_optimizer_momentum(optimizer) or 0.0
        self.momentum_range = _corners("momentum_range", init_momentum, momentum_range)

        self.total_groups = len(optimizer.param_groups)
        self._stretch(1)
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        rate, _ = self._get_steps_lr_momentum(self.last_epoch)
        return [float(rate)] * len(self.optimizer.param_groups)

    def get_momentum(self) -> list[float]:
        _, momentum = self._get_steps_lr_momentum(self.last_epoch)
        return [float(momentum)] * len(self.optimizer.param_groups)

    @property
    def is_stretched(self) -> bool:
        """Whether `recalculate` has turned its steps into batches."""
        return len(self.learning_rates) != self.num_steps

    def describe(self) -> OneCycleSchedule:
        return OneCycleSchedule(
            phases=(self.warmup_steps, self.lr_annealing_steps, self.decay_steps),
            rates=tuple(self.lr_range),
            momentums=tuple(self.momentum_range),
            steps_per_epoch=len(self.learning_rates) // self.num_steps if self.num_steps else 1,
        )

    def reset(self) -> None:
        """Go back to the start, and to counting in epochs. The optimizer follows at `step`."""
        self._stretch(1)
        self.last_epoch = 0

    def recalculate(self, loader_len: int, current_step: int) -> None:
        """Count in batches, `loader_len` to an epoch, from the start of epoch `current_step`."""
        self._stretch(loader_len)
        self.last_epoch = current_step * loader_len

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({key: _without_numpy(value) for key, value in state_dict.items()})
        self.learning_rates = np.asarray(self.learning_rates)
        self.momentums = np.asarray(self.momentums)

    def _stretch(self, factor: int) -> None:
        phases = (self.warmup_steps, self.lr_annealing_steps, self.decay_steps)
        self._calculate_lr_momentum(*(factor * length for length in phases))

    def _calculate_warmup(
        self, num_steps: int, warmup_steps: int, warmup_fraction: float | None
    ) -> int:
        return _phase_length("warmup", warmup_steps, warmup_fraction, num_steps)

    def _calculate_decay(
        self, num_steps: int, decay_steps: int, decay_fraction: float | None
    ) -> int:
        return _phase_length("decay", decay_steps, decay_fraction, num_steps)

    def _calculate_lr_momentum(
        self, warmup_steps: int, lr_annealing_steps: int, decay_steps: int
    ) -> None:
        lengths = warmup_steps, lr_annealing_steps, decay_steps
        self.learning_rates = _polyline(self.lr_range, lengths)
        self.momentums = _polyline(self.momentum_range, lengths)

    def _get_steps_lr_momentum(self, step_num: int) -> tuple[float, float]:
        rates, momentums = self.learning_rates, self.momentums
        return (
            rates[step_num] if step_num < len(rates) else self.lr_range[-1],
            momentums[step_num] if step_num < len(momentums) else self.momentum_range[-1],
        )


def _phase_length(phase: str, steps: int, fraction: float | None, total: int) -> int:
    if fraction is None:
        return steps
    if steps or not 0 <= fraction < 1:
        raise UsageError(
            f"cannot use {phase}_steps={steps} with {phase}_fraction={fraction}",
            fix="give only one of them; the fraction must be at least 0 and below 1",
        )
    return int(total * fraction)


def _corners(argument: str, start: float, points: Sequence[float]) -> tuple[float, ...]:
    """The four values between which the three phases run."""
    if len(points) not in (2, 3):
        raise UsageError(f"`{argument}` needs two or three values, not {len(points)}")
    return tuple(float(value) for value in (start, points[0], points[1], points[-1]))


def _polyline(corners: Sequence[float], lengths: Sequence[int]) -> np.ndarray:
    lines = zip(corners[:-1], corners[1:], lengths, strict=True)
    return np.concatenate([np.linspace(*line) for line in lines])


def _without_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if type(value) in (list, tuple):
        return type(value)(_without_numpy(item) for item in value)
    return value
