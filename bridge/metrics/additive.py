"""Metrics whose loader value is the weighted mean of their batch values."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import Metric
from bridge.errors import UsageError, suggest
from bridge.metrics.base import ICallbackBatchMetric, IMetric
from bridge.metrics.formulas import formula_of
from bridge.metrics.numbers import as_float, as_floats
from bridge.metrics.pooling import State, joint_moments


def square_root(value: Any) -> Any:
    if type(value) is float and value >= 0:
        return np.float64(math.sqrt(value))  # what `np.sqrt` gives, in a fraction of its time
    return value.sqrt() if isinstance(value, Tensor) else np.sqrt(value)


class AdditiveMetric(Stateful, IMetric):
    """The weighted mean and deviation of a stream of values; both are NaN before the first.

    The state is a weight, a mean and a sum of squared deviations (`m_s`), which merge exactly.
    A total divided at the end, as torchmetrics keeps, rounds otherwise, and the last bit decides
    which of two equally accurate epochs is the best.
    """

    _state_keys = keys("n num_samples value mean std m_s")
    _totalled = ("n", "num_samples", "mean", "m_s", "std")

    def __init__(self, compute_on_call: bool = True, mode: str = "numpy") -> None:
        super().__init__(compute_on_call)
        if mode not in (modes := ("numpy", "torch")):
            raise UsageError(f"AdditiveMetric has no mode `{mode}`", fix=suggest(mode, modes))
        self.__converts_tensors = mode == "torch"
        AdditiveMetric.reset(self)

    def reset(self) -> None:
        self.n = 0
        self.num_samples: Any = 0
        self.value: Any = 0.0
        self.mean: Any = math.nan
        self.std: Any = math.nan
        self.m_s: Any = 0.0

    def update(self, value: Any, num_samples: int) -> Any:
        """Take in `value`, the mean of `num_samples` samples, and return it."""
        number = value
        if isinstance(value, Tensor):
            if self.__converts_tensors:
                number = value = value.numpy(force=True)
            else:
                number = value.detach()
        self.value = value
        self.n += 1
        self.num_samples = total = self.num_samples + num_samples
        if self.n == 1 or not total:
            self.mean, self.std = number + 0.0, 0.0
            return value
        deviation = number - self.mean
        self.mean = self.mean + deviation * num_samples / float(total)
        self.m_s = self.m_s + deviation * (number - self.mean) * num_samples
        if total != 1:
            self.std = square_root(self.m_s / (total - 1.0))
        return value

    def compute(self) -> tuple[Any, Any]:
        return self.mean, self.std

    def _merge(self, shards: list[State]) -> State:
        updates = sum(shard["n"] for shard in shards)
        return joint_moments(shards, "num_samples") | {"n": updates}


class FunctionalBatchMetric(ICallbackBatchMetric):
    """Any function of a batch. Its value is returned as it is, so a loss keeps its graph."""

    def __init__(
        self,
        metric_fn: Callable[..., Any],
        metric_key: str,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix)
        self.metric_fn = metric_fn
        self.metric_name = self._affixed(metric_key)
        self.additive_metric = AdditiveMetric()

    def reset(self) -> None:
        self.additive_metric.reset()

    def update(self, batch_size: int, *args: Any, **kwargs: Any) -> Any:
        value = self.metric_fn(*args, **kwargs)
        if isinstance(value, Tensor) and value.numel() != 1:
            raise UsageError(
                f"`{self.metric_name}` must be one number, but has shape {tuple(value.shape)}",
                fix="reduce it, for example with `.mean()`",
            )
        try:
            number = as_float(value)
        except (TypeError, ValueError):
            problem = f"`{self.metric_name}` must be one number, not {value!r}"
            raise UsageError(problem, fix="give each value a callback of its own") from None
        self.additive_metric.update(number, batch_size)
        return value

    def update_key_value(self, batch_size: int, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {self.metric_name: self.update(batch_size, *args, **kwargs)}

    def compute(self) -> tuple[float, float]:
        return self.additive_metric.compute()

    def compute_key_value(self) -> dict[str, float]:
        name, (mean, std) = self.metric_name, self.compute()
        return {name: mean, f"{name}/mean": mean, f"{name}/std": std}

    def _describe(self) -> Metric:
        return Metric(
            name=self.metric_name,
            formula=formula_of(self.metric_fn),
            reduction="sample_mean",
            batch_names=(self.metric_name,),
            loader_names=tuple(self.compute_key_value()),
        )


class TopKMetric(ICallbackBatchMetric):
    """A function that gives a value for each k of `topk`, averaged over the rows."""

    def __init__(
        self,
        metric_name: str,
        metric_function: Callable[..., Iterable[Tensor]],
        topk: Iterable[int] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix)
        self.metric_name = metric_name
        self.metric_function = metric_function
        self.topk = topk or (1,)
        self.metrics = [AdditiveMetric() for _ in self.topk]

    def reset(self) -> None:
        for running in self.metrics:
            running.reset()

    def update(self, logits: Tensor, targets: Tensor) -> list[float]:
        scores = self.metric_function(logits, targets, topk=self.topk)
        numbers = list(as_floats(dict(enumerate(scores))).values())
        rows = len(targets)
        for running, number in zip(self.metrics, numbers, strict=False):
            running.update(number, rows)
        return numbers

    def update_key_value(self, logits: Tensor, targets: Tensor) -> dict[str, float]:
        return self._by_name(self.update(logits, targets))

    def compute(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        moments = [running.compute() for running in self.metrics]
        return tuple(mean for mean, _ in moments), tuple(std for _, std in moments)

    def compute_key_value(self) -> dict[str, float]:
        means, deviations = self.compute()
        return self._by_name(means) | self._by_name(deviations, "/std")

    def _by_name(self, values: Iterable[float], tail: str = "") -> dict[str, float]:
        start, end = f"{self.prefix}{self.metric_name}", f"{self.suffix}{tail}"
        return {f"{start}{k:02d}{end}": value for k, value in zip(self.topk, values, strict=False)}

    def _describe(self) -> Metric:
        return Metric(
            name=self._affixed(self.metric_name),
            formula=formula_of(self.metric_function, topk=self.topk),
            reduction="sample_mean",
            batch_names=tuple(self._by_name(self.topk)),
            loader_names=tuple(self.compute_key_value()),
        )
