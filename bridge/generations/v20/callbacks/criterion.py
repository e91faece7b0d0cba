"""Callbacks that compute losses into `batch_metrics`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from bridge.callbacks import aggregation
from bridge.descriptions import Description
from bridge.descriptions.batches import Aggregation, Loss, Mixing
from bridge.errors import UsageError, suggest
from bridge.generations.experiments.callbacks.mixing import Cutmix, Mixup
from bridge.generations.v20.callback import Callback, CallbackOrder
from bridge.generations.v20.metrics.base import IBatchMetricCallback
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.view import View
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

    def describe(self) -> Description:  # type: ignore[override]
        return self._describe_loss()

    def _describe_loss(self) -> Loss:
        return Loss(
            name=self.prefix,
            known_as=self.prefix,
            criterion_key=self.criterion_key,
            output_key=None if self.output_key == "__all__" else self.output_key or (),
            target_key=None if self.input_key == "__all__" else self.input_key or (),
            by_keyword=self.input_key == "__all__" or not isinstance(self.input_key, str),
            multiplier=self.multiplier,
            arguments=dict(self.metrics_kwargs),
        )

    def on_stage_start(self, runner: StageFields) -> None:
        is_subclass = type(self) is not CriterionCallback
        given = getattr(runner, "criterion", None)
        if is_subclass and self.criterion_key is None and isinstance(given, dict):
            self._criterion = given
        else:
            self._criterion = View(runner).component("criterion", self.criterion_key, self)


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

    def describe(self) -> Aggregation:
        terms = self.prefix, self.metrics, self.mode
        return aggregation.describe(*terms, multiplier=self.multiplier, scopes=(self.scope,))

    def __combine(self, terms: Sequence[Any]) -> Any:
        if any(map(torch.is_tensor, terms)):
            device = next(filter(torch.is_tensor, terms)).device
            tensors = [torch.as_tensor(term, device=device) for term in terms]
            return aggregation.combine(tensors, self.mode) * self.multiplier
        tensors = [torch.tensor(term, dtype=torch.float64) for term in terms]
        return aggregation.combine(tensors, self.mode).item() * self.multiplier

    # An attribute in Catalyst, so it is replaced by assignment and not by a subclass's method.
    aggregation_fn = __combine

    def _preprocess(self, metrics: Mapping[str, Any]) -> list[Any]:
        return aggregation.select(metrics, self.metrics)

    def _process_metrics(self, metrics: dict[str, Any]) -> None:
        combine = vars(self).get("aggregation_fn", self.__combine)
        metrics[self.prefix] = combine(self._preprocess(metrics))

    def on_batch_end(self, runner: StageFields) -> None:
        if self.scope == "batch":
            self._process_metrics(runner.batch_metrics)

    def on_loader_end(self, runner: StageFields) -> None:
        if self.scope == "loader":
            self._process_metrics(runner.loader_metrics)

    def on_epoch_end(self, runner: StageFields) -> None:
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


class _MixingCallback(Mixup, CriterionCallback):
    """The loss sees a mixed row's own target only."""

    def describe(self) -> Mixing:  # type: ignore[override]
        return self._describe_mixing(self._describe_loss(), mixes_loss=False)

    def _plan_mixing(self, fields: Sequence[str], alpha: float, on_train_only: bool) -> None:
        super()._plan_mixing(fields, alpha, on_train_only)
        if not hasattr(type(self), "_compute_metric"):
            notify(f"{type(self).__name__} mixes the inputs but not the loss, as in this Catalyst")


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


class CutmixCallback(Cutmix, _MixingCallback):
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
