"""Callbacks that publish a function of each batch."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from bridge.descriptions.metrics import Formula, Metric
from bridge.generations.experiments.metric_manager import MetricManager
from bridge.generations.experiments.metrics.base import (
    BatchState,
    ComparingCallback,
    by_argument,
    renamed_field,
)
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.metrics.formulas import formula_of


def manager_of(state: BatchState) -> MetricManager:
    return renamed_field(state, "metrics", "metric_manager")


class _ComparingCallback(ComparingCallback, Callback):
    _generation = 19

    def __init__(self, input_key: str, output_key: str) -> None:
        Callback.__init__(self, CallbackOrder.Metric)
        super().__init__(input_key, output_key)

    def _loader_values(self, state: BatchState) -> dict[str, Any]:
        return manager_of(state).epoch_values[state.loader_name]

    def _describe_mean(self, prefix: str, formula: Formula, names: tuple[str, ...]) -> Metric:
        return Metric(
            name=prefix,
            formula=formula,
            reduction="batch_mean",
            inputs=self._described_inputs(),
            batch_names=names,
            loader_names=names,
            class_names=names if formula.settings.get("by_channel") else (),
        )


class MetricCallback(_ComparingCallback):
    """Publishes `metric_fn(outputs, targets, **metric_params)` as `prefix`."""

    def __init__(
        self,
        prefix: str,
        metric_fn: Callable[..., Any],
        input_key: str = "targets",
        output_key: str = "logits",
        **metric_params: Any,
    ) -> None:
        super().__init__(input_key, output_key)
        self.prefix = prefix
        self.metric_fn = metric_fn
        self.metric_params = metric_params

    def on_batch_end(self, state: BatchState) -> None:
        value = self.metric_fn(*self._outputs_and_targets(state), **self.metric_params)
        manager_of(state).add_batch_value(name=self.prefix, value=value)

    def describe(self) -> Metric:
        formula = formula_of(self.metric_fn, **self.metric_params)
        return self._describe_mean(self.prefix, formula, (self.prefix,))


class MultiMetricCallback(_ComparingCallback):
    """Publishes a value for each of `list_args`, as `prefix03` or `prefix_name`."""

    def __init__(
        self,
        prefix: str,
        metric_fn: Callable[..., Iterable[Any]],
        list_args: Sequence[Any],
        input_key: str = "targets",
        output_key: str = "logits",
        **metric_params: Any,
    ) -> None:
        super().__init__(input_key, output_key)
        self.prefix = prefix
        self.metric_fn = metric_fn
        self.list_args = list_args
        self.metric_params = metric_params

    def on_batch_end(self, state: BatchState) -> None:
        outputs, targets = self._outputs_and_targets(state)
        values = self.metric_fn(outputs, targets, self.list_args, **self.metric_params)
        named = by_argument(self.prefix, self.list_args, values)
        manager_of(state).add_batch_value(metrics_dict=named)

    def _list_argument(self, keyword: str, values: Sequence[Any]) -> dict[str, Any]:
        """None is needed, since `list_args` is passed by position."""
        return {}

    def describe(self) -> Metric:
        formula = formula_of(self.metric_fn, **self.metric_params)
        if formula.code is None:
            keyword = list(inspect.signature(self.metric_fn).parameters)[2]
            formula = formula_of(self.metric_fn, **{keyword: self.list_args}, **self.metric_params)
        else:
            formula = replace(formula, settings={**formula.settings, "list_args": self.list_args})
        names = by_argument(self.prefix, self.list_args, self.list_args)
        return self._describe_mean(self.prefix, formula, tuple(names))
