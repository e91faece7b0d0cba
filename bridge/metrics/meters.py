"""Meters, the metric objects of the generations before 21: `add` values, then read `value()`.

Users read their running sums, which torchmetrics' functions do not give, so they are written out.
"""

import math
from collections import deque
from typing import Any

import torch
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.metrics import inputs
from bridge.metrics.additive import AdditiveMetric, square_root
from bridge.metrics.numbers import as_float
from bridge.metrics.pooling import Poolable, State, joint_moments


class Meter(Poolable):
    def reset(self) -> None: ...
    def add(self, *args: Any, **kwargs: Any) -> None: ...
    def value(self) -> Any: ...


class AverageValueMeter(Stateful, Meter):
    """The mean and deviation of a stream: NaN of nothing, and an infinite deviation of one."""

    _state_keys = keys("n val sum var m_s mean_old mean std")
    _totalled = ("n", "mean", "m_s", "std")

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.n = 0
        self.val = self.sum = self.var = self.m_s = self.mean_old = 0.0
        self.mean = self.std = math.nan

    def add(self, value: Any, n: int = 1) -> None:
        """Take in `value`, the total (not the mean) of `n` samples."""
        value = value.detach() if isinstance(value, Tensor) else value
        self.val, self.n = value, self.n + n
        self.sum, self.var = self.sum + value, self.var + value * value
        if self.n == 1:
            self.mean = self.mean_old = self.sum
            self.std = math.inf
        elif self.n:
            before = self.mean_old
            self.mean = self.mean_old = before + (value - n * before) / self.n
            self.m_s = self.m_s + (value - before) * (value - self.mean)
            self.std = square_root(self.m_s / (self.n - 1))

    def _merge(self, shards: list[State]) -> State:
        return joint_moments(shards, "n")

    def value(self) -> tuple[Any, Any]:
        return self.mean, self.std


class WeightedAverageMeter(Stateful, Meter):
    """The mean and deviation of a stream of batch means: NaN of nothing."""

    _state_keys = keys("n n_samples val mean std m_s", running="_WeightedAverageMeter__running")
    _totalled = ("n_samples", "mean", "m_s", "std")

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.__running = AdditiveMetric()
        self.__copy_moments()

    def add(self, value: Any, batch_size: int) -> None:
        self.__running.update(value, batch_size)
        self.__copy_moments()

    def value(self) -> tuple[Any, Any]:
        return self.mean, self.std

    def _merge(self, shards: list[State]) -> State:
        return joint_moments(shards, "n_samples")

    def __copy_moments(self) -> None:
        running = self.__running
        self.n, self.n_samples, self.val = running.n, running.num_samples, running.value
        self.mean, self.std, self.m_s = running.mean, running.std, running.m_s


class MovingAverageValueMeter(Stateful, Meter):
    """The mean (a tensor) and deviation of the last `windowsize` values."""

    _state_keys = keys("n", window="_window")

    def __init__(self, windowsize: int) -> None:
        self.windowsize = windowsize
        self.reset()

    def reset(self) -> None:
        self.n = 0
        self._window: deque[float] = deque(maxlen=self.windowsize)

    def add(self, value: Any) -> None:
        self.n += 1
        self._window.append(as_float(value))

    def value(self) -> tuple[Any, float]:
        if not self._window:
            return 0.0, 0.0
        window = torch.tensor(self._window)
        return window.mean(), window.std().item() if len(window) > 1 else 0.0


class MSEMeter(Stateful, Meter):
    """The mean squared error of all elements, or its root."""

    _state_keys = keys("n sesum")
    _totalled = ("n", "sesum")

    def __init__(self, root: bool = False) -> None:
        self.root = root
        self.reset()

    def reset(self) -> None:
        self.n = 0
        self.sesum: Any = 0.0

    def add(self, output: Any, target: Any) -> None:
        predicted, true = (inputs.widened(inputs.as_tensor(side)) for side in (output, target))
        self.sesum += (predicted - true).square().sum()
        self.n += predicted.numel()

    def value(self) -> Any:
        mean = self.sesum / (self.n or 1)
        return math.sqrt(mean) if self.root else mean
