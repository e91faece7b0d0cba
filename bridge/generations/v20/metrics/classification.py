"""Callbacks for classifiers and recommenders, as 20.12 has them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from bridge.descriptions.metrics import Formula, Metric
from bridge.generations.v20.metrics import functional
from bridge.generations.v20.metrics.base import BatchMetricCallback
from bridge.generations.v20.metrics.wrappers import (
    wrap_metric_fn_with_activation,
    wrap_topk_metric2dict,
)
from bridge.metrics import ranking
from bridge.metrics.accuracy import get_default_topk, multilabel_accuracy
from bridge.notices import notify


class AccuracyCallback(BatchMetricCallback):
    """`accuracy01` and so on, as fractions."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "accuracy",
        topk_args: Sequence[int] | None = None,
        num_classes: int | None = None,
        accuracy_args: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        topk = topk_args or accuracy_args or get_default_topk(num_classes)
        metric_fn = wrap_topk_metric2dict(functional.accuracy, topk)
        super().__init__(prefix, metric_fn, input_key, output_key, **kwargs)


class MultiLabelAccuracyCallback(BatchMetricCallback):
    """The fraction of elements on the right side of `threshold`, or else of 0.5."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "multilabel_accuracy",
        activation: str | None = "Sigmoid",
        threshold: float | None = None,
        **kwargs: Any,
    ) -> None:
        metric_fn = wrap_metric_fn_with_activation(multilabel_accuracy, activation)
        threshold = 0.5 if threshold is None else threshold
        super().__init__(prefix, metric_fn, input_key, output_key, threshold=threshold, **kwargs)


def _mrr(outputs: Tensor, targets: Tensor, topk: Sequence[int] | None = None) -> Any:
    if topk is None:
        return functional.mrr_of_rows(outputs, targets).mean()
    return wrap_topk_metric2dict(ranking.mrr, topk)(outputs, targets)


class MRRCallback(BatchMetricCallback):
    """`mrr` of each row's first 100 items; given `topk`, `mrr01` and so on."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "mrr",
        multiplier: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(prefix, _mrr, input_key, output_key, multiplier, **kwargs)

    def describe(self) -> Metric:
        topk = self.metrics_kwargs.get("topk")
        names = (self.prefix,) if topk is None else tuple(f"{self.prefix}{k:02}" for k in topk)
        formula = Formula("mrr", {"topk": (100,) if topk is None else tuple(topk)})
        return replace(super().describe(), formula=formula, batch_names=names, loader_names=names)


def _perplexity_metric(outputs: Tensor, targets: Tensor, criterion: nn.Module) -> Tensor:
    """torchmetrics raises e, not 2, to the cross-entropy."""
    return 2 ** criterion(outputs, targets).detach()


class PerplexityCallback(BatchMetricCallback):
    """2 to the power of each batch's cross-entropy."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "perplexity",
        ignore_index: int | None = None,
        **kwargs: Any,
    ) -> None:
        notify(f"as in Catalyst, `{prefix}` raises 2, not e, to the loss, and so is too low")
        if ignore_index == 0:
            notify(f"`{prefix}` applies `ignore_index=0`; Catalyst did not, so its values differ")
        self.ignore_index = -100 if ignore_index is None else ignore_index
        self.cross_entropy_loss = nn.CrossEntropyLoss(ignore_index=self.ignore_index)
        metric_fn = partial(_perplexity_metric, criterion=self.cross_entropy_loss)
        super().__init__(prefix, metric_fn, input_key, output_key, **kwargs)

    def describe(self) -> Metric:
        formula = Formula("perplexity", {"ignore_index": self.ignore_index})
        return replace(super().describe(), formula=formula)
