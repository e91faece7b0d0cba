"""Callbacks that publish a function of each batch, or of the whole loader."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from bridge.base.introspection import is_built_in, parameter_kinds
from bridge.errors import UsageError
from bridge.generations.v19.metrics.base import by_argument
from bridge.generations.v20.callback import Callback, CallbackNode, CallbackOrder
from bridge.metrics.inputs import widened
from bridge.metrics.lookup import pick
from bridge.metrics.pooling import of_all_ranks
from bridge.utils import unread

Keys = str | Sequence[str] | Mapping[str, str] | None
_WHOLE = "_data"
_NOT_GIVEN: Any = object()


def _names_one(key: Keys) -> bool:
    return isinstance(key, str) and key != "__all__"


def _takes_runner(hook: Callable[..., Any]) -> bool:
    """Before 20.08 the hooks took the runner, or its state, instead of its output and input."""
    kinds = parameter_kinds(hook)
    return len(kinds) == 1 and kinds[0] != inspect.Parameter.VAR_POSITIONAL


class IMetricCallback(ABC, Callback):
    """Two string keys are passed to `metric_fn` by position; any others by keyword.

    Those are lists, `{key: argument}`, `"__all__"` or None. Users' subclasses override the
    underscored methods, so they keep Catalyst's names.
    """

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
            raise UsageError(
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
            return pick(dictionary, key, self) if _names_one(key) else dictionary
        arguments = key if isinstance(key, Mapping) else {name: name for name in key or ()}
        return {argument: pick(dictionary, name, self) for name, argument in arguments.items()}

    _get_output = _get_input

    def __selected(self, output: Any, input: Any) -> tuple[Any, Any]:
        if input is _NOT_GIVEN:
            output, input = output.output, output.input
        return self._get_output(output, self.output_key), self._get_input(input, self.input_key)

    def _compute_metric_value(self, output: Any, input: Any = _NOT_GIVEN) -> Any:
        return self.metric_fn(*self.__selected(output, input), **self.metrics_kwargs)

    def _compute_metric_key_value(self, output: Any, input: Any = _NOT_GIVEN) -> Any:
        outputs, inputs = self.__selected(output, input)
        return self.metric_fn(**outputs, **inputs, **self.metrics_kwargs)

    def _compute_of_batch(self, runner: Any) -> Any:
        given: Any = self.__dict__.get("metric")
        can_wait = type(given) is functools.partial and "leaving_unread" in given.__dict__
        if can_wait and is_built_in(self) and self._compute_metric == self._compute_metric_value:
            selected = self.__selected(runner.output, runner.input)
            return given.__dict__["leaving_unread"](*selected, **self.metrics_kwargs)
        if _takes_runner(self._compute_metric):
            return self._compute_metric(runner)
        return self._compute_metric(runner.output, runner.input)

    def _process_computed_metric(self, metric: Any) -> dict[str, Any]:
        is_one = type(metric) is torch.Tensor or not isinstance(metric, Mapping)
        values = {}
        for tail, value in (("", metric),) if is_one else metric.items():
            if value is None or isinstance(value, (list, tuple)):
                problem = f"`{self.prefix}` must be a number or a dict of them, not {metric!r}"
                raise UsageError(problem)
            values[f"{self.prefix}{tail}"] = value * self.multiplier
        return values


class IBatchMetricCallback(IMetricCallback):
    def on_batch_end(self, runner: Any) -> None:
        values = self._process_computed_metric(self._compute_of_batch(runner))
        unread.put(runner.batch_metrics, values)


class ILoaderMetricCallback(IMetricCallback):
    """Collects each batch's arrays in `input` and `output`, and computes once for the loader."""

    input: Any = unread.Settled()
    output: Any = unread.Settled()
    _is_watched = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.__forget()

    def __forget(self) -> None:
        vars(self).update(input=defaultdict(list), output=defaultdict(list))

    def on_loader_start(self, runner: Any) -> None:
        self.__forget()

    def on_batch_end(self, runner: Any) -> None:
        _collect(vars(self)["output"], self._get_output(runner.output, self.output_key))
        _collect(vars(self)["input"], self._get_input(runner.input, self.input_key))
        if self._is_watched or not is_built_in(self):
            unread.settle()

    def on_loader_end(self, runner: Any) -> None:
        unread.settle()
        outputs, inputs = of_all_ranks(vars(self)["output"]), of_all_ranks(vars(self)["input"])
        if outputs or inputs:
            joined = _joined(outputs, self.output_key), _joined(inputs, self.input_key)
            values = self._process_computed_metric(self._compute_metric(*joined))
            runner.loader_metrics.update(values)


def _collect(storage: dict[str, list[np.ndarray]], selected: Any) -> None:
    for name, rows in (selected if isinstance(selected, Mapping) else {_WHOLE: selected}).items():
        unread.with_copies(functools.partial(_append, storage, name), widened(rows))


def _append(storage: dict[str, list[np.ndarray]], name: str, rows: torch.Tensor) -> None:
    storage[name].append(np.asarray(rows))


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
