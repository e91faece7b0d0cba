"""Any metric object behind the interfaces that the metric callbacks call."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from bridge.errors import UsageError
from bridge.metrics.additive import AdditiveMetric
from bridge.metrics.base import ICallbackBatchMetric, ICallbackLoaderMetric
from bridge.utils.loaders import measured_batch_size


def takes_batch_size(update: Any) -> bool:
    return next(iter(inspect.signature(update).parameters), None) == "batch_size"


def takes_only_keywords(update: Any) -> bool:
    kinds = [parameter.kind for parameter in inspect.signature(update).parameters.values()]
    return kinds == [inspect.Parameter.VAR_KEYWORD]


class AdaptedMetric(ICallbackBatchMetric, ICallbackLoaderMetric):
    """Wraps whatever has `reset`, `update` and `compute`, as torchmetrics' classes do.

    Args:
        metric: If it names no values, its result is named after its class.
        names: The keywords for the two values that a callback passes by position.
        gets_batch_size: Whether the callback passes the batch size before the values.
    """

    def __init__(self, metric: Any, names: Sequence[Any], gets_batch_size: bool) -> None:
        methods = (getattr(metric, name, None) for name in ("reset", "update", "compute"))
        if isinstance(metric, type) or not all(map(callable, methods)):
            raise UsageError(
                f"`metric` must be an object with `reset`, `update` and `compute`, not {metric!r}",
                fix="pass an instance, or give a function to FunctionalMetricCallback",
            )
        super().__init__()
        self.metric, self._gets_batch_size = metric, gets_batch_size
        self._names = tuple(names) if takes_only_keywords(metric.update) else ()
        self._takes_batch_size = takes_batch_size(metric.update)

    def reset(self, num_batches: int = 0, num_samples: int = 0) -> None:
        if isinstance(self.metric, ICallbackLoaderMetric):
            self.metric.reset(num_batches=num_batches, num_samples=num_samples)
        else:
            self.metric.reset()

    def update(self, *args: Any, **kwargs: Any) -> Any:
        return self._feed(self.metric.update, args, kwargs)

    def update_key_value(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Only a batch metric has values for a batch."""
        if isinstance(self.metric, ICallbackBatchMetric):
            return self._feed(self.metric.update_key_value, args, kwargs)
        self.update(*args, **kwargs)
        return {}

    def _feed(self, update: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        size = None
        if self._gets_batch_size:
            size, args = (args[0], args[1:]) if args else (kwargs.pop("batch_size"), args)
        values = [*args, *kwargs.values()]
        if isinstance(self.metric, nn.Module) and isinstance(values[0], Tensor):
            if getattr(self.metric, "device", None) != values[0].device:
                self.metric.to(values[0].device)
            # Its state would otherwise keep the graph of every batch.
            args, kwargs = (
                _detached(args),
                dict(zip(kwargs, _detached(kwargs.values()), strict=True)),
            )
        if getattr(update, "__func__", None) is AdditiveMetric.update:
            return update(*_value_and_weight(*args, **kwargs))
        if self._names and args:
            args, kwargs = (), dict(zip(self._names, args, strict=True))
        if self._takes_batch_size and "batch_size" not in kwargs:
            args = (size or measured_batch_size(values) or 1, *args)
        return update(*args, **kwargs)

    def compute(self) -> Any:
        return self.metric.compute()

    def compute_key_value(self) -> dict[str, Any]:
        if hasattr(self.metric, "compute_key_value"):
            return self.metric.compute_key_value()
        name, result = type(self.metric).__name__, self.compute()
        if isinstance(self.metric, AdditiveMetric) and isinstance(result, tuple):
            return {name: result[0], f"{name}/mean": result[0], f"{name}/std": result[1]}
        return dict(result) if isinstance(result, Mapping) else {name: result}


def _value_and_weight(value: Any, num_samples: Any) -> tuple[float, float]:
    """As plain numbers, which can rank epochs and be logged."""
    try:
        return float(value), float(num_samples)
    except (TypeError, ValueError, RuntimeError):
        raise UsageError(
            "AdditiveMetric takes two numbers: a batch's mean value, and its count of samples",
            fix="name those by the two keys, or give a function to FunctionalMetricCallback",
        ) from None


def _detached(values: Any) -> list[Any]:
    return [value.detach() if isinstance(value, Tensor) else value for value in values]
