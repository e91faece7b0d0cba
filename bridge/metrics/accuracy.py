"""Accuracy. torchmetrics breaks ties otherwise and refuses a column of labels, so top-k is ours."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bridge.descriptions.metrics import Metric
from bridge.errors import UsageError
from bridge.metrics.additive import AdditiveMetric, TopKMetric
from bridge.metrics.base import ICallbackBatchMetric
from bridge.metrics.formulas import computes, formula_of
from bridge.metrics.inputs import process_multilabel_components
from bridge.notices import notify


def get_default_topk(num_classes: int | None) -> list[int]:
    """1, and those of 3 and 5 that are below the number of classes."""
    return [1, *(k for k in (3, 5) if k < (num_classes or 0))]


def topk_hits(outputs: Tensor, targets: Tensor, depth: int) -> Tensor:
    """Whether each of a row's `depth` best guesses is right. One column holds labels."""
    shape = outputs.shape
    if len(shape) > 2 or targets.numel() not in (shape[0], 1):
        raise UsageError(
            "accuracy needs a row of scores and one label per sample, but got shapes "
            f"{tuple(outputs.shape)} and {tuple(targets.shape)}"
        )
    if len(shape) == 1 or shape[1] == 1:
        guesses = _as_labels(outputs.detach())
    else:
        guesses = outputs.detach().topk(min(depth, shape[1])).indices
    return guesses == targets.long().reshape(-1, 1)


def _as_labels(column: Tensor) -> Tensor:
    if column.is_floating_point() and column.frac().any():
        notify(
            "accuracy reads a single column of predictions as class labels, but these are not "
            "whole numbers and so count as wrong, as in Catalyst; threshold them first"
        )
    return column.reshape(-1, 1)


def topk_accuracy(
    outputs: Tensor, targets: Tensor, topk: Iterable[int], full_marks: float
) -> list[Tensor]:
    """For each k, the rows whose label is among the k best scored, out of `full_marks`."""
    hits = topk_hits(outputs, targets, max(topk))
    per_row = full_marks / targets.shape[0]
    if hits.shape[1] == 1:
        return [hits.sum(0, dtype=torch.float32).mul_(per_row) for _ in topk]
    return [hits[:, :k].sum(dtype=torch.float32).mul_(per_row).view(1) for k in topk]


@computes("accuracy")
def accuracy(outputs: Tensor, targets: Tensor, topk: Iterable[int] = (1,)) -> list[Tensor]:
    """For each k, the fraction of rows whose label is among the k best scored."""
    return topk_accuracy(outputs, targets, topk, 1.0)


def agreement(predictions: Tensor, targets: Tensor) -> Tensor:
    """The fraction of elements that are equal as integers."""
    return (predictions.long() == targets.long()).sum().float() / targets.numel()


@computes("multilabel_accuracy")
def multilabel_accuracy(outputs: Tensor, targets: Tensor, threshold: float | Tensor) -> Tensor:
    """The fraction of elements on the right side of `threshold`. No activation is applied."""
    scores, truth, *_ = process_multilabel_components(outputs, targets)
    return ((scores > threshold) == (truth == 1)).sum().float() / truth.numel()


class AccuracyMetric(TopKMetric):
    """`accuracy01` and so on, for `topk` or for the defaults that `num_classes` allows."""

    def __init__(
        self,
        topk: Iterable[int] | None = None,
        num_classes: int | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        depths = topk or get_default_topk(num_classes)
        super().__init__("accuracy", accuracy, depths, compute_on_call, prefix, suffix)


class MultilabelAccuracyMetric(AdditiveMetric, ICallbackBatchMetric):
    """`accuracy` over all elements."""

    def __init__(
        self,
        threshold: float | Tensor = 0.5,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(compute_on_call)
        ICallbackBatchMetric.__init__(self, compute_on_call, prefix, suffix)
        self.threshold = threshold
        self.metric_name_mean = self._affixed("accuracy")
        self.metric_name_std = self.metric_name_mean + "/std"

    def update(self, outputs: Tensor, targets: Any) -> float:
        fraction = multilabel_accuracy(outputs, targets, self.threshold).item()
        # A NumPy count keeps the mean in 64 bits where early 21.x makes it a tensor.
        return super().update(fraction, np.prod(targets.shape))

    def update_key_value(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        return {self.metric_name_mean: self.update(outputs, targets)}

    def compute_key_value(self) -> dict[str, float]:
        return dict(zip((self.metric_name_mean, self.metric_name_std), self.compute(), strict=True))

    def _describe(self) -> Metric:
        return Metric(
            name=self.metric_name_mean,
            formula=formula_of(multilabel_accuracy, threshold=self.threshold),
            reduction="element_mean",
            batch_names=(self.metric_name_mean,),
            loader_names=(self.metric_name_mean, self.metric_name_std),
        )
