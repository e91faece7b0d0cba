"""Callbacks that publish a function of each batch, or meters over the loader."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from bridge.base.introspection import is_built_in
from bridge.errors import UsageError
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.metrics.inputs import as_columns
from bridge.metrics.lookup import pick
from bridge.metrics.meters import Meter
from bridge.metrics.pooling import pooled
from bridge.notices import notify
from bridge.utils import unread
from bridge.utils.activations import get_activation_fn

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


class _ComparingCallback(Callback):
    """Compares an entry of the model's output with one of its input."""

    def __init__(self, input_key: str, output_key: str) -> None:
        super().__init__(CallbackOrder.Metric)
        self.input_key = input_key
        self.output_key = output_key

    def _outputs_and_targets(self, state: RunnerState) -> tuple[Any, Any]:
        return pick(state.output, self.output_key, self), pick(state.input, self.input_key, self)

    def _loader_values(self, state: Any) -> dict[str, Any]:
        return state.metrics.epoch_values[state.loader_name]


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

    def on_batch_end(self, state: RunnerState) -> None:
        value = self.metric_fn(*self._outputs_and_targets(state), **self.metric_params)
        state.metrics.add_batch_value(name=self.prefix, value=value)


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

    def on_batch_end(self, state: RunnerState) -> None:
        outputs, targets = self._outputs_and_targets(state)
        values = self.metric_fn(outputs, targets, self.list_args, **self.metric_params)
        state.metrics.add_batch_value(metrics_dict=by_argument(self.prefix, self.list_args, values))


class MeterMetricsCallback(_ComparingCallback):
    """Feeds a meter per column; the loader gets `name/class_0`, ... and `name/_mean`."""

    meters: Any = unread.Settled()
    _is_watched = False

    def __init__(
        self,
        metric_names: Sequence[str],
        meter_list: Sequence[Meter],
        input_key: str = "targets",
        output_key: str = "logits",
        class_names: Sequence[str] | None = None,
        num_classes: int = 2,
        activation: str | None = "Sigmoid",
    ) -> None:
        super().__init__(input_key, output_key)
        self.metric_names = metric_names
        self.meters = meter_list
        self.class_names = class_names
        self.num_classes = num_classes
        self.activation = activation
        self.activation_fn = get_activation_fn(activation)

    @property
    def _can_wait(self) -> bool:
        """Nobody else's code holds the meters, or reads them after a batch."""
        is_given_them = type(self).__name__ == "MeterMetricsCallback"  # in 20.x too
        return not (is_given_them or self._is_watched) and is_built_in(self)

    def _reset_stats(self) -> None:
        unread.settle()
        for meter in vars(self)["meters"]:
            meter.reset()

    def on_loader_start(self, state: RunnerState) -> None:
        self._reset_stats()

    def on_batch_end(self, state: RunnerState) -> None:
        logits, targets = (it.detach().float() for it in self._outputs_and_targets(state))
        scores, truth = self.__with_columns(self.activation_fn(logits), targets)
        if self._can_wait:
            unread.with_copies(self.__add, scores, truth)
        else:
            self.__add(scores, truth)

    def __add(self, scores: Tensor, truth: Tensor) -> None:
        for column in range(self.num_classes):
            vars(self)["meters"][column].add(scores[:, column], truth[:, column])

    def on_loader_end(self, state: RunnerState) -> None:
        published = self._loader_values(state)
        by_name: dict[str, list[Any]] = {name: [] for name in self.metric_names}
        unread.settle()
        with pooled(meters := vars(self)["meters"]):
            readings = [_readings(meter) for meter in meters]
        for index, reading in enumerate(readings):
            label = index if self.class_names is None else self.class_names[index]
            for name, value in zip(self.metric_names, reading, strict=False):
                published[f"{name}/class_{label}"] = value
                by_name[name].append(value)
        published.update({f"{name}/_mean": float(np.mean(it)) for name, it in by_name.items()})
        self._reset_stats()

    def __with_columns(self, scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        scores = as_columns(scores, self.output_key) if scores.ndim == 1 else scores
        columns, name = scores.shape[1], type(self).__name__
        mismatch = f"{name} scores {self.num_classes} classes, but the model gives {columns}"
        if columns < self.num_classes:
            raise UsageError(mismatch, fix=f"set `num_classes={columns}`")
        if columns > self.num_classes:
            notify(f"{mismatch}; as in Catalyst the rest are left out, so check `num_classes`")
        if targets.ndim > 1:
            return scores, targets
        if columns == 1:
            return scores, targets[:, None]
        return scores, torch.nn.functional.one_hot(targets.long(), columns).float()


def by_argument(prefix: str, arguments: Iterable[Any], values: Iterable[Any]) -> dict[str, Any]:
    tails = (f"{it:02}" if isinstance(it, int) else f"_{it}" for it in arguments)
    return {f"{prefix}{tail}": value for tail, value in zip(tails, values, strict=False)}


def _readings(meter: Meter) -> Iterable[Any]:
    reading = meter.value()
    return [reading] if isinstance(reading, (int, float)) else reading
