"""Callbacks that publish a function of each batch, or of the whole loader."""

import inspect
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch

from bridge.base.introspection import parameter_kinds
from bridge.descriptions.metrics import Input, Metric, Reduction
from bridge.errors import UsageError, UsageNotImplementedError
from bridge.generations.experiments.metrics.base import by_argument, output_and_input
from bridge.generations.v20.callback import Callback, CallbackNode, CallbackOrder
from bridge.generations.v20.metrics.wrappers import describe_function
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import StageFields
from bridge.metrics.accumulative import kept
from bridge.metrics.inputs import widened
from bridge.metrics.lookup import pick
from bridge.metrics.pooling import of_all_ranks

Keys = str | Sequence[str] | Mapping[str, str] | None
_WHOLE = "_data"
_NOT_GIVEN: Any = object()


def _names_one(key: Keys) -> bool:
    return isinstance(key, str) and key != "__all__"


def _takes_runner(hook: Callable[..., Any]) -> bool:
    """Before 20.08 the hooks took the runner, or its state, instead of its output and input."""
    kinds = parameter_kinds(hook)
    return len(kinds) == 1 and kinds[0] != inspect.Parameter.VAR_POSITIONAL


def _described(source: Literal["input", "output"], key: Keys) -> list[Input]:
    if isinstance(key, str):
        return [Input(source, key if _names_one(key) else None)]
    keywords = key if isinstance(key, Mapping) else {name: name for name in key or ()}
    return [Input(source, name, keyword) for name, keyword in keywords.items()]


class IMetricCallback(ABC, Callback):
    """Two string keys are passed to `metric_fn` by position; any others by keyword.

    Those are lists, `{key: argument}`, `"__all__"` or None. Users' subclasses override the
    underscored methods, so they keep Catalyst's names.
    """

    _generation = 20
    _compute_metric: Callable[..., Any]

    def __init__(
        self,
        prefix: str,
        input_key: Keys = "targets",
        output_key: Keys = "logits",
        multiplier: float = 1.0,
        **metrics_kwargs: Any,
    ) -> None:
        super().__init__(CallbackOrder.Metric, CallbackNode.All)
        self.prefix = prefix
        self.input_key: Any = input_key
        self.output_key: Any = output_key
        self.multiplier = multiplier
        self.metrics_kwargs = metrics_kwargs
        if not hasattr(self, "_compute_metric"):
            self._compute_metric = self.__choose_computation()

    def __choose_computation(self) -> Callable[..., Any]:
        if _names_one(self.input_key) != _names_one(self.output_key):
            raise UsageNotImplementedError(
                f"`input_key` is {self.input_key!r} and `output_key` is {self.output_key!r}",
                fix="give two strings, or a list or a dict on both sides",
            )
        by_position = _names_one(self.input_key)
        return self._compute_metric_value if by_position else self._compute_metric_key_value

    @property
    @abstractmethod
    def metric_fn(self) -> Any: ...

    def _get_input(self, dictionary: Any, key: Keys) -> Any:
        if isinstance(key, str):
            return dictionary if key == "__all__" else pick(dictionary, key, self)
        arguments = key if isinstance(key, Mapping) else {name: name for name in key or ()}
        return {argument: pick(dictionary, name, self) for name, argument in arguments.items()}

    _get_output = _get_input

    def __selected(self, output: Any, input: Any) -> tuple[Any, Any]:
        if input is _NOT_GIVEN:
            output, input = output_and_input(output)
        return self._get_output(output, self.output_key), self._get_input(input, self.input_key)

    def _compute_metric_value(self, output: Any, input: Any = _NOT_GIVEN) -> Any:
        return self.metric_fn(*self.__selected(output, input), **self.metrics_kwargs)

    def _compute_metric_key_value(self, output: Any, input: Any = _NOT_GIVEN) -> Any:
        outputs, inputs = self.__selected(output, input)
        return self.metric_fn(**outputs, **inputs, **self.metrics_kwargs)

    def _process_computed_metric(self, metric: Any) -> dict[str, Any]:
        is_one = type(metric) is torch.Tensor or not isinstance(metric, Mapping)
        values = {}
        for tail, value in (("", metric),) if is_one else metric.items():
            if value is None or isinstance(value, (list, tuple)):
                problem = f"`{self.prefix}` must be a number or a dict of them, not {metric!r}"
                raise UsageError(problem)
            values[f"{self.prefix}{tail}"] = value * self.multiplier
        return values

    def _reduction(self) -> Reduction:
        return "sample_mean" if quirks().counts_real_samples else "batch_mean"

    def describe(self) -> Metric:
        formula, endings, of_classes = describe_function(self.metric_fn, self.metrics_kwargs)
        names = tuple(f"{self.prefix}{ending}" for ending in endings)
        return Metric(
            name=self.prefix,
            formula=formula,
            reduction=self._reduction(),
            inputs=(*_described("output", self.output_key), *_described("input", self.input_key)),
            multiplier=self.multiplier,
            batch_names=() if self._reduction() == "whole_loader" else names,
            loader_names=names,
            class_names=tuple(f"{self.prefix}{ending}" for ending in of_classes),
        )


class IBatchMetricCallback(IMetricCallback):
    def on_batch_end(self, runner: StageFields) -> None:
        compute = self._compute_metric
        metric = compute(runner) if _takes_runner(compute) else compute(*output_and_input(runner))
        runner.batch_metrics.update(self._process_computed_metric(metric))


class ILoaderMetricCallback(IMetricCallback):
    """Collects each batch's arrays in `input` and `output`, and computes once for the loader."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.__reset()

    def __reset(self) -> None:
        self.input: dict[str, list[np.ndarray]] = defaultdict(list)
        self.output: dict[str, list[np.ndarray]] = defaultdict(list)

    def _reduction(self) -> Reduction:
        return "whole_loader"

    def on_loader_start(self, runner: StageFields) -> None:
        self.__reset()

    def on_batch_end(self, runner: StageFields) -> None:
        output, batch = output_and_input(runner)
        _collect(self.output, self._get_output(output, self.output_key))
        _collect(self.input, self._get_input(batch, self.input_key))

    def on_loader_end(self, runner: StageFields) -> None:
        outputs, inputs = of_all_ranks(self.output), of_all_ranks(self.input)
        if outputs or inputs:
            joined = _joined(outputs, self.output_key), _joined(inputs, self.input_key)
            values = self._process_computed_metric(self._compute_metric(*joined))
            runner.loader_metrics.update(values)


def _collect(storage: dict[str, list[np.ndarray]], selected: Any) -> None:
    for name, rows in (selected if isinstance(selected, Mapping) else {_WHOLE: selected}).items():
        storage[name].append(kept(widened(rows)).numpy())


def _joined(storage: dict[str, list[np.ndarray]], key: Keys) -> dict[Any, Any]:
    """One batch of all rows, under the names by which `key` selects them."""
    whole = {name: torch.from_numpy(np.concatenate(pieces)) for name, pieces in storage.items()}
    if isinstance(key, Mapping):
        return {name: whole[argument] for name, argument in key.items()}
    return {key: whole.get(_WHOLE, whole)} if _names_one(key) else whole


class _GivenFunction(IMetricCallback):
    def __init__(
        self,
        prefix: str,
        metric_fn: Callable[..., Any],
        input_key: Keys = "targets",
        output_key: Keys = "logits",
        multiplier: float = 1.0,
        **metric_kwargs: Any,
    ) -> None:
        keys = {"input_key": input_key, "output_key": output_key}
        super().__init__(prefix=prefix, **keys, multiplier=multiplier, **metric_kwargs)
        self.metric = metric_fn

    @property
    def metric_fn(self) -> Any:
        return self.metric


class BatchMetricCallback(_GivenFunction, IBatchMetricCallback):
    """Publishes `metric_fn` of each batch as `prefix`; a dict's keys are appended to it."""


class LoaderMetricCallback(_GivenFunction, ILoaderMetricCallback):
    """Publishes `metric_fn` of the whole loader as `prefix`; a dict's keys are appended to it."""


MetricCallback = BatchMetricCallback


class MultiMetricCallback(MetricCallback):
    """Publishes a value for each of `list_args`, as `prefix03` or `prefix_name`."""

    def __init__(
        self,
        prefix: str,
        metric_fn: Callable[..., Any],
        list_args: Sequence[Any],
        input_key: Keys = "targets",
        output_key: Keys = "logits",
        multiplier: float = 1.0,
        **metrics_kwargs: Any,
    ) -> None:
        super().__init__(prefix, metric_fn, input_key, output_key, multiplier, **metrics_kwargs)
        self.list_args = list_args

    def _process_computed_metric(self, metric: Any) -> dict[str, Any]:
        return super()._process_computed_metric(by_argument("", self.list_args, metric))

    def _list_argument(self, keyword: str, values: Sequence[Any]) -> dict[str, Any]:
        return {keyword: values}

    def describe(self) -> Metric:
        whole = super().describe()
        names = tuple(by_argument(self.prefix, self.list_args, self.list_args))
        of_classes = names if whole.formula.settings.get("by_channel") else ()
        return replace(whole, batch_names=names, loader_names=names, class_names=of_classes)
