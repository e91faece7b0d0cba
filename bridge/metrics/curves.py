"""Areas under the ROC and precision-recall curves.

Catalyst ranks tied scores as `torch.sort` leaves them, where torchmetrics averages over them, and
sums in 64 bits, where torchmetrics has 32. So the curves are written out.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import ANY_CLASS, Formula, Metric
from bridge.metrics.accumulative import kept
from bridge.metrics.base import PER_CLASS_BY_DEFAULT, ICallbackLoaderMetric
from bridge.metrics.formulas import computes
from bridge.metrics.inputs import (
    as_columns,
    process_multilabel_components,
    require_same_shape,
    widened,
)
from bridge.metrics.pooling import over_all_ranks
from bridge.notices import notify


def binary_auc(scores: Tensor, targets: Tensor) -> tuple[float, np.ndarray, np.ndarray]:
    """The area under the ROC curve, its true positive rates and its false positive rates."""
    order = scores.detach().flatten().argsort(descending=True)
    truth = targets.detach().flatten()[order].cpu().double().numpy()
    if len(truth) and truth.min() == truth.max():
        notify("AUC is NaN for a class that has only positive or only negative samples in a loader")
    with np.errstate(invalid="ignore", divide="ignore"):
        tpr = np.append(0, np.cumsum(truth == 1)) / truth.sum()
        fpr = np.append(0, np.cumsum(truth != 1)) / (1 - truth).sum()
    steps = np.pad(np.diff(fpr), 1)
    return (tpr * (steps[1:] + steps[:-1])).sum() / 2, tpr, fpr


def auc(scores: Tensor, targets: Tensor) -> Any:
    """The ROC area of each column; without rows, the number 0.5."""
    if not len(scores):
        return 0.5
    scores, targets = as_columns(scores, "scores"), as_columns(targets, "targets")
    require_same_shape(scores, targets)
    areas = [binary_auc(*column)[0] for column in zip(scores.T, targets.T, strict=True)]
    return torch.tensor(areas, dtype=torch.float32)


@computes("auc", squash=True)
def auc_of_logits(outputs: Tensor, targets: Tensor) -> Any:
    """`auc` of labels or 0/1 columns. A score above 1 puts all through a sigmoid, which can tie."""
    if not len(outputs):
        return 0.5
    squashed = outputs.sigmoid() if outputs.max() > 1 else outputs
    return auc(*process_multilabel_components(squashed, targets)[:2])


@computes("average_precision")
def binary_average_precision(
    outputs: Tensor, targets: Tensor, weights: Tensor | None = None
) -> Tensor:
    """For each column, the mean of the precisions at its positive samples; 0 if it has none."""
    scores, truth, weights, _ = process_multilabel_components(outputs, targets, weights)
    if not scores.numel():
        return torch.zeros(1)
    require_same_shape(scores, truth)
    order = scores.argsort(dim=0, descending=True)
    found = truth.gather(0, order).float()
    mass = torch.ones_like(found) if weights is None else weights[order]
    precisions = (found * mass).cumsum(0) / mass.cumsum(0)
    return (precisions.where(found == 1, 0).sum(0) / found.sum(0).clamp(min=1)).float().cpu()


class AUCMetric(Stateful, ICallbackLoaderMetric):
    """`auc` (the macro mean), `auc/_micro`, `auc/_macro` and `auc/_weighted`.

    The weights are each class's share of positive rows. As in Catalyst they are not normalised,
    so with several labels to a row `auc/_weighted` can exceed 1.
    """

    _state_keys = keys("scores targets")
    _totalled = ("scores", "targets")

    def __init__(
        self,
        compute_on_call: bool = True,
        compute_per_class_metrics: bool = PER_CLASS_BY_DEFAULT,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix)
        self.compute_per_class_metrics = compute_per_class_metrics
        self.metric_name = self._affixed("auc")
        self.reset(0, 0)

    def reset(self, num_batches: int, num_samples: int) -> None:
        self.scores: list[Tensor] = []
        self.targets: list[Tensor] = []

    def update(self, scores: Tensor, targets: Tensor) -> None:
        self.scores.append(kept(widened(scores)))
        self.targets.append(kept(widened(targets)))

    @over_all_ranks
    def compute(self) -> tuple[Any, float, float, float]:
        """The values per class (if asked for), micro, macro and weighted."""
        if not self.scores:
            return [], math.nan, math.nan, math.nan
        collected = torch.cat(self.scores), torch.cat(self.targets)
        scores, truth, *_ = process_multilabel_components(*collected)
        areas = auc(scores, truth)
        prevalence = truth.sum(0) / len(truth)
        if truth.shape[1] > 1 and truth.sum() != len(truth):
            notify(
                f"`{self.metric_name}/_weighted` is no average, as in Catalyst: its weights add up "
                "to the number of labels in a row. Go by `_macro` or `_micro`"
            )
        return (
            areas if self.compute_per_class_metrics else [],
            binary_auc(scores, truth)[0],
            areas.mean().item(),
            (areas * prevalence).sum().item(),
        )

    def compute_key_value(self) -> dict[str, float]:
        areas, micro, macro, weighted = self.compute()
        values = {f"/class_{index:02d}": float(area) for index, area in enumerate(areas)}
        values |= {"/_micro": micro, "": macro, "/_macro": macro, "/_weighted": weighted}
        return {self.metric_name + tail: value for tail, value in values.items()}

    def _describe(self) -> Metric:
        name = self.metric_name
        of_classes = (f"{name}/class_{ANY_CLASS}",) if self.compute_per_class_metrics else ()
        averages = (name + tail for tail in ("", "/_micro", "/_macro", "/_weighted"))
        return Metric(
            name=name,
            formula=Formula("auc"),
            reduction="whole_loader",
            loader_names=(*averages, *of_classes),
            class_names=of_classes,
        )
