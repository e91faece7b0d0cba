"""Callbacks that feed a metric object from the batch and publish its values."""

from __future__ import annotations

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from torch import Tensor

from bridge.base.introspection import is_ours
from bridge.base.state import Stateful, keys
from bridge.errors import UsageError
from bridge.generations.v22.callback import IMetricCallback
from bridge.metrics.additive import FunctionalBatchMetric
from bridge.metrics.base import ICallbackBatchMetric, ICallbackLoaderMetric, IMetric
from bridge.metrics.lookup import pick
from bridge.metrics.pooling import pooled
from bridge.utils import unread

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner

Keys = str | Iterable[str] | Mapping[str, str]


def _require_kind(metric: object, kind: type) -> None:
    if not isinstance(metric, kind):
        raise UsageError(f"`metric` must be an instance of {kind.__name__}, not {metric!r}")


@functools.cache
def _builds_its_metric(kind: Any) -> bool:
    return is_ours(kind) and "metric" not in inspect.signature(kind.__init__).parameters


def _is_patched(kind: Any) -> bool:
    """Whether users' code has put its own way to update into a built-in class."""
    homes = (getattr(it, "__globals__", {}) for it in (kind.update, kind.update_key_value))
    return not all(it.get("__name__", "").startswith("bridge.") for it in homes)


class _IMetricCallback(IMetricCallback, ABC):
    @abstractmethod
    def on_loader_start(self, runner: IRunner) -> None: ...

    @abstractmethod
    def on_batch_end(self, runner: IRunner) -> None: ...

    @abstractmethod
    def on_loader_end(self, runner: IRunner) -> None: ...


class _MetricCallback(_IMetricCallback):
    """Two string keys are passed by position; lists, or `{batch key: argument}`, by keyword.

    Users' subclasses override the underscored methods, so they keep Catalyst's names.
    """

    metric: Any = unread.Settled()
    _is_watched = False

    def __init__(self, metric: IMetric, input_key: Keys, target_key: Keys) -> None:
        super().__init__()
        _require_kind(metric, IMetric)
        self.metric = metric
        self.input_key: Any = input_key
        self.target_key: Any = target_key
        self._metric_update_method = metric.update
        self._keys = self._convert_keys_to_kv(input_key) | self._convert_keys_to_kv(target_key)
        by_position = isinstance(input_key, str) and isinstance(target_key, str)
        self._get_inputs: Callable[..., Any] = (
            self._get_value_inputs if by_position else self._get_key_value_inputs
        )
        self._update_metric: Callable[[Any], Any] = (
            self._update_value_metric if by_position else self._update_key_value_metric
        )
        if isinstance(input_key, str) != isinstance(target_key, str):
            raise UsageError(
                f"`input_key` is {input_key!r} and `target_key` is {target_key!r}",
                fix="give two strings, or a list or a dict on both sides",
            )

    @property
    def _metric(self) -> Any:
        return vars(self)["metric"]

    @property
    def _settled_metric(self) -> Any:
        """Users' code may fire a loader's events itself, in the middle of a batch."""
        unread.settle()
        return self._metric

    @property
    def _can_wait(self) -> bool:
        """Whether the metric may be updated late, since no other code has got hold of it."""
        return _builds_its_metric(type(self)) and not self._is_watched

    @staticmethod
    def _convert_keys_to_kv(keys: Keys) -> dict[str, str]:
        if isinstance(keys, Mapping):
            return dict(keys)
        if not isinstance(keys, Iterable):
            raise UsageError(f"a batch key must be a string, a list or a dict, not {keys!r}")
        return {name: name for name in ([keys] if isinstance(keys, str) else keys)}

    def _get_value_inputs(self, runner: IRunner) -> tuple[Any, ...]:
        return pick(runner.batch, self.input_key, self), pick(runner.batch, self.target_key, self)

    def _get_key_value_inputs(self, runner: IRunner) -> dict[str, Any]:
        return {argument: pick(runner.batch, key, self) for key, argument in self._keys.items()}

    def _update_value_metric(self, value_inputs: tuple[Any, ...]) -> Any:
        return self._metric_update_method(*value_inputs)

    def _update_key_value_metric(self, kv_inputs: dict[str, Any]) -> Any:
        return self._metric_update_method(**kv_inputs)


class BatchMetricCallback(Stateful, _MetricCallback):
    """Publishes a metric for each batch and for the loader."""

    _state_keys = keys(is_watched="_is_watched")

    def __init__(
        self,
        metric: ICallbackBatchMetric,
        input_key: Keys,
        target_key: Keys,
        log_on_batch: bool = True,
    ) -> None:
        _require_kind(metric, ICallbackBatchMetric)
        super().__init__(metric, input_key, target_key)
        self._metric_update_method = metric.update_key_value
        self.log_on_batch = log_on_batch

    def on_loader_start(self, runner: IRunner) -> None:
        self._settled_metric.reset()
        if _is_patched(type(self._metric)):
            self._is_watched = True

    def on_batch_end(self, runner: IRunner) -> None:
        inputs = self._get_inputs(runner)
        if not self._can_wait:
            values = self._update_metric(inputs)
        elif type(inputs) is tuple:
            values = self._metric._update_unread(*inputs)
        else:
            values = self._metric._update_unread(**inputs)
        if self.log_on_batch:
            unread.put(runner.batch_metrics, values)

    def on_loader_end(self, runner: IRunner) -> None:
        with pooled(self._settled_metric):
            values = self._metric.compute_key_value()
        runner.loader_metrics.update(self._of_all_ranks(runner, values))

    def _of_all_ranks(self, runner: Any, values: dict[str, Any]) -> dict[str, Any]:
        return runner.engine.mean_reduce_ddp_metrics(values)


class FunctionalBatchMetricCallback(BatchMetricCallback):
    """Also passes `runner.batch_size`, the weight of the batch in the loader's mean."""

    def __init__(
        self,
        metric: FunctionalBatchMetric,
        input_key: Keys,
        target_key: Keys,
        log_on_batch: bool = True,
    ) -> None:
        _require_kind(metric, FunctionalBatchMetric)
        super().__init__(metric, input_key, target_key, log_on_batch)

    def _get_value_inputs(self, runner: IRunner) -> tuple[Any, ...]:
        return runner.batch_size, *super()._get_value_inputs(runner)

    def _get_key_value_inputs(self, runner: IRunner) -> dict[str, Any]:
        return super()._get_key_value_inputs(runner) | {"batch_size": runner.batch_size}


class FunctionalMetricCallback(FunctionalBatchMetricCallback):
    """Publishes `metric_fn(inputs, targets)` as `metric_key`."""

    def __init__(
        self,
        input_key: Keys,
        target_key: Keys,
        metric_fn: Callable[..., Any],
        metric_key: str,
        compute_on_call: bool = True,
        log_on_batch: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = FunctionalBatchMetric(metric_fn, metric_key, compute_on_call, prefix, suffix)
        super().__init__(metric, input_key, target_key, log_on_batch)


class LoaderMetricCallback(_MetricCallback):
    """Publishes a metric for the loader only."""

    def __init__(self, metric: ICallbackLoaderMetric, input_key: Keys, target_key: Keys) -> None:
        _require_kind(metric, ICallbackLoaderMetric)
        super().__init__(metric, input_key, target_key)

    def on_loader_start(self, runner: IRunner) -> None:
        batches, samples = runner.loader_batch_len, runner.loader_sample_len
        self._settled_metric.reset(num_batches=batches, num_samples=samples)

    def on_batch_end(self, runner: IRunner) -> None:
        inputs = self._get_inputs(runner)
        values = inputs.values() if isinstance(inputs, dict) else inputs
        collects = self._metric._only_collects and all(type(it) is Tensor for it in values)
        if not (collects and self._can_wait):
            self._update_metric(inputs)
        elif isinstance(inputs, dict):
            named = lambda *it: dict(zip(inputs, it, strict=True))  # noqa: E731
            unread.with_copies(lambda *it: self._update_metric(named(*it)), *values)
        else:
            unread.with_copies(lambda *it: self._update_metric(it), *values)

    def on_loader_end(self, runner: IRunner) -> None:
        with pooled(self._settled_metric):
            runner.loader_metrics.update(self._metric.compute_key_value())
