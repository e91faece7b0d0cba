"""Callbacks that compute losses into `batch_metrics`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from bridge.base.lookup import component
from bridge.base.state import Stateful, keys
from bridge.callbacks import aggregation
from bridge.errors import UsageError, suggest
from bridge.generations.v20.callback import Callback, CallbackOrder
from bridge.generations.v20.metrics.base import IBatchMetricCallback
from bridge.notices import notify

_SCOPES = ("batch", "loader", "epoch")


class CriterionCallback(IBatchMetricCallback):
    """`criterion(output, input) * multiplier`. `input_key` names the targets."""

    def __init__(
        self,
        input_key: Any = "targets",
        output_key: Any = "logits",
        prefix: str = "loss",
        criterion_key: str | None = None,
        multiplier: float = 1.0,
        **metric_kwargs: Any,
    ) -> None:
        super().__init__(prefix, input_key, output_key, multiplier, **metric_kwargs)
        self.criterion_key = criterion_key
        self._criterion: Any = None

    @property
    def metric_fn(self) -> Any:
        return self._criterion

    def on_stage_start(self, runner: Any) -> None:
        is_subclass = type(self) is not CriterionCallback
        if is_subclass and self.criterion_key is None and isinstance(runner.criterion, dict):
            self._criterion = runner.criterion
        else:
            self._criterion = component(runner, "criterion", self.criterion_key, self)


class MetricAggregationCallback(Callback):
    """The sum or mean of the named metrics, or of all so far but for the timers."""

    def __init__(
        self,
        prefix: str,
        metrics: Any = None,
        mode: str = "mean",
        scope: str = "batch",
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(CallbackOrder.metric_aggregation)
        if not isinstance(prefix, str):
            raise UsageError(f"`prefix` must be a name, not {prefix!r}")
        if isinstance(scope, int | float):  # until 20.07 the multiplier came fourth
            scope, multiplier = "batch", scope
        if scope not in _SCOPES:
            raise UsageError(f"`{scope}` is not a scope", fix=suggest(scope, _SCOPES))
        self.prefix, self.mode, self.multiplier = prefix, mode, multiplier
        self.scope: Any = scope
        self.metrics = aggregation.normalise_selection(metrics, mode)

    def aggregation_fn(self, terms: Sequence[Any]) -> Any:
        if any(map(torch.is_tensor, terms)):
            device = next(filter(torch.is_tensor, terms)).device
            tensors = [torch.as_tensor(term, device=device) for term in terms]
            return aggregation.combine(tensors, self.mode) * self.multiplier
        tensors = [torch.tensor(term, dtype=torch.float64) for term in terms]
        return aggregation.combine(tensors, self.mode).item() * self.multiplier

    def _preprocess(self, metrics: Mapping[str, Any]) -> list[Any]:
        return aggregation.select(metrics, self.metrics)

    def _process_metrics(self, metrics: dict[str, Any]) -> None:
        metrics[self.prefix] = self.aggregation_fn(self._preprocess(metrics))

    def on_batch_end(self, runner: Any) -> None:
        if self.scope == "batch":
            self._process_metrics(runner.batch_metrics)

    def on_loader_end(self, runner: Any) -> None:
        if self.scope == "loader":
            self._process_metrics(runner.loader_metrics)

    def on_epoch_end(self, runner: Any) -> None:
        if self.scope == "epoch":
            self._process_metrics(runner.epoch_metrics)


class CriterionAggregatorCallback(MetricAggregationCallback):
    """`MetricAggregationCallback` under the names of 19.x."""

    def __init__(
        self,
        prefix: str,
        loss_keys: Any = None,
        loss_aggregate_fn: str = "sum",
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(prefix, loss_keys, loss_aggregate_fn, multiplier=multiplier)


class _MixingCallback(Stateful, CriterionCallback):
    """Blends each row of `fields` with a random other. The loss sees the row's own target only."""

    _state_keys = keys("lam index is_needed")

    def _plan_mixing(self, fields: Sequence[str], alpha: float, on_train_only: bool) -> None:
        if not fields or alpha < 0:
            raise UsageError(f"{type(self).__name__} takes at least one field, and `alpha` from 0")
        self.fields, self.alpha, self.on_train_only = fields, alpha, on_train_only
        self.lam: float = 1
        self.index: Any = None
        self.is_needed = True
        if not hasattr(type(self), "_compute_metric"):
            notify(f"{type(self).__name__} mixes the inputs but not the loss, as in this Catalyst")

    def _mix(self, batch: Any) -> None:
        raise NotImplementedError

    def on_loader_start(self, runner: Any) -> None:
        self.is_needed = runner.is_train_loader or not self.on_train_only

    def on_batch_start(self, runner: Any) -> None:
        if self.is_needed:
            self.lam = np.random.beta(self.alpha, self.alpha) if self.alpha > 0 else 1
            self.index = torch.randperm(len(runner.input[self.fields[0]]))
            self._mix(runner.input)


class MixupCallback(_MixingCallback):
    """Mixes whole rows in the proportion `lam`."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        fields: Sequence[str] = ("features",),
        alpha: float = 1.0,
        on_train_only: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_key, output_key, **kwargs)
        self._plan_mixing(fields, alpha, on_train_only)

    def _mix(self, batch: Any) -> None:
        for name in self.fields:
            batch[name] = self.lam * batch[name] + (1 - self.lam) * batch[name][self.index]


class CutmixCallback(_MixingCallback):
    """Pastes a random box of the other image; `lam` is the share that remains."""

    def __init__(
        self,
        fields: Sequence[str] = ("features",),
        alpha: float = 1.0,
        on_train_only: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._plan_mixing(fields, alpha, on_train_only)

    def _rand_bbox(self, size: Sequence[int], lam: float) -> tuple[int, int, int, int]:
        def span(length: int) -> tuple[int, int]:
            centre, reach = np.random.randint(length), int(length * np.sqrt(1.0 - lam)) // 2
            return max(centre - reach, 0), min(centre + reach, length)

        (top, bottom), (left, right) = span(size[2]), span(size[3])
        return top, left, bottom, right

    def _mix(self, batch: Any) -> None:
        shape = batch[self.fields[0]].shape
        top, left, bottom, right = self._rand_bbox(shape, self.lam)
        for name in self.fields:
            box = batch[name][:, :, top:bottom, left:right]
            box.copy_(box[self.index])
        self.lam = 1 - (bottom - top) * (right - left) / (shape[-2] * shape[-1])
