"""Callbacks that rewrite the batch or its metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from bridge import releases
from bridge.callbacks import aggregation
from bridge.descriptions.batches import BatchTransform
from bridge.generations.runners.callbacks.batch import Aggregating, Mixup, Transforming
from bridge.generations.v21.callback import Callback, CallbackOrder
from bridge.generations.v21.registry import REGISTRY
from bridge.generations.v21.state import StagedRunnerState
from bridge.releases.calls import callers_in


class BatchTransformCallback(Transforming, Callback):
    """Applies a function to some values of the batch, or without keys to the whole of it."""

    _function_registry = REGISTRY


class ModuleTransformCallback(Callback):
    """21.03's `BatchTransformCallback`: modules, or their configs, applied at each batch start."""

    def __init__(
        self, transform: Sequence[Any], input_key: Any = "image", output_key: Any = None
    ) -> None:
        super().__init__(CallbackOrder.Internal)
        self.input_key, self.output_key = input_key, output_key or input_key
        modules = (
            REGISTRY.get_from_params(**module) if isinstance(module, Mapping) else module
            for module in transform
        )
        self.transform = nn.Sequential(*modules)

    def describe(self) -> BatchTransform:
        return BatchTransform(
            function=self.transform, input_keys=(self.input_key,), output_keys=(self.output_key,)
        )

    def on_batch_start(self, runner: StagedRunnerState) -> None:
        runner.batch[self.output_key] = self.transform(runner.batch[self.input_key])


class MixupCallback(Mixup, Callback):
    """Mixes each row of the named values with the next row."""

    @property
    def required(self) -> bool:
        return self._is_required

    @required.setter
    def required(self, value: bool) -> None:
        self._is_required = value


class MetricAggregationCallback(Aggregating, Callback):
    """Makes one metric of several. The loader's value is made anew from the loader's metrics."""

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
