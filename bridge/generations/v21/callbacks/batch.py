"""Callbacks that rewrite the batch or its metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from bridge import releases
from bridge.callbacks import aggregation
from bridge.generations.v21.callback import Callback, CallbackOrder
from bridge.generations.v21.registry import REGISTRY
from bridge.generations.v22.callbacks import batch as v22
from bridge.releases.calls import callers_in


class BatchTransformCallback(v22.BatchTransformCallback, Callback):
    """Applies a function to some values of the batch, or without keys to the whole of it."""

    def __init__(
        self,
        transform: Any,
        scope: str,
        input_key: str | Sequence[str] | None = None,
        output_key: str | Sequence[str] | None = None,
        transform_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        function = REGISTRY.get_if_str(transform)
        super().__init__(function, scope, input_key, output_key, transform_kwargs)

    scope: Any  # the event, in place of the `CallbackScope`


class ModuleTransformCallback(Callback):
    """21.03's `BatchTransformCallback`: modules, or their configs, applied at each batch start."""

    def __init__(
        self, transform: Sequence[Any], input_key: Any = "image", output_key: Any = None
    ) -> None:
        super().__init__(CallbackOrder.Internal)
        self.input_key, self.output_key = input_key, output_key or input_key
        self.transform = nn.Sequential(
            *(REGISTRY.get_from_params(**it) if isinstance(it, Mapping) else it for it in transform)
        )

    def on_batch_start(self, runner: Any) -> None:
        runner.batch[self.output_key] = self.transform(runner.batch[self.input_key])


class MixupCallback(v22.MixupCallback, Callback):
    """Mixes each row of the named values with the next row."""

    @property
    def required(self) -> bool:
        return self._is_required

    @required.setter
    def required(self, value: bool) -> None:
        self._is_required = value


class MetricAggregationCallback(v22.MetricAggregationCallback, Callback):
    """Makes one metric of several. The loader's value is made anew from the loader's metrics."""

    scope: Any  # batch or loader, in place of the `CallbackScope`

    def __init__(
        self,
        metric_key: str,
        metrics: Any = None,
        mode: Any = "mean",
        scope: str = "batch",
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(metric_key, metrics, mode, scope, multiplier)
        self.order = CallbackOrder.MetricAggregation

    def _select_terms(self, metrics: Mapping[str, Any]) -> list[Any]:
        """The method was renamed in 21.08."""
        if "_preprocess" in callers_in(releases.current(21), "MetricAggregationCallback"):
            return self._preprocess(metrics)
        return self._get_metrics_list(metrics)

    def _preprocess(self, metrics: Mapping[str, Any]) -> list[Any]:
        return aggregation.select(metrics, self.metrics)


class PrefixAggregationCallback(MetricAggregationCallback):
    """21.03's `MetricAggregationCallback`, which calls the new metric's name `prefix`."""

    def __init__(
        self,
        prefix: str,
        metrics: Any = None,
        mode: Any = "mean",
        scope: str = "batch",
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(prefix, metrics, mode, scope, multiplier)
        self.prefix = prefix
