"""Losses with the argument names of 19.x, which some kept into 21.x."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from bridge.contrib.losses import contrastive, cross_entropy, regression
from bridge.notices import notify


def _shared_name(reduction: str | None) -> str | None:
    if reduction == "mean":
        notify(
            "reduction='mean' now averages this loss. Catalyst 19 knew only 'elementwise_mean' "
            "and returned the losses unreduced."
        )
    return "mean" if reduction == "elementwise_mean" else reduction


class NaiveCrossEntropyLoss(cross_entropy.NaiveCrossEntropyLoss):
    """Cross entropy of logits against soft targets."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return super().forward(input, target)


class SymmetricCrossEntropyLoss(cross_entropy.SymmetricCrossEntropyLoss):
    """Cross entropy plus its reverse. Takes probabilities, not logits."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return super().forward(input, target)


class MaskCrossEntropyLoss(nn.CrossEntropyLoss):
    """The cross entropy where the mask is 1. Target and mask come in one mapping."""

    def __init__(
        self, *args: Any, target_name: str = "targets", mask_name: str = "mask", **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._sums = self.reduction == "sum"
        if self._sums:
            notify("MaskCrossEntropyLoss applies reduction='sum'. Catalyst took the mean.")
        self.reduction = "none"
        self.target_name = target_name
        self.mask_name = mask_name

    def forward(self, input: Tensor, target_mask: Mapping[str, Tensor]) -> Tensor:  # type: ignore[override]
        losses = super().forward(input, target_mask[self.target_name])
        counted = losses[target_mask[self.mask_name] == 1]
        return counted.sum() if self._sums else counted.mean()


class HuberLoss(regression.HuberLoss):
    """Huber loss, weighted and averaged over axis 1 before `reduction` applies."""

    def forward(self, y_pred: Tensor, y_true: Tensor, weights: Tensor | None = None) -> Tensor:
        return super().forward(y_pred, y_true, weights)


class ElementwiseHuberLoss(HuberLoss):
    """`HuberLoss` whose mean is called `elementwise_mean`."""

    def __init__(self, clip_delta: float = 1.0, reduction: str | None = "elementwise_mean") -> None:
        super().__init__(clip_delta, _shared_name(reduction))


class ContrastiveDistanceLoss(contrastive.ContrastiveDistanceLoss):
    """Pulls pairs with `y` 0 together, and pushes those with `y` 1 out to `margin`."""

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__(margin)

    def forward(self, dist: Tensor, y: Tensor) -> Tensor:
        return super().forward(dist, y)


class ContrastiveEmbeddingLoss(contrastive.ContrastiveEmbeddingLoss):
    """`ContrastiveDistanceLoss` on the Euclidean distances of two batches of embeddings."""

    def __init__(self, margin: float = 1.0, reduction: str | None = "elementwise_mean") -> None:
        super().__init__(margin, _shared_name(reduction))

    def forward(self, x0: Tensor, x1: Tensor, y: Tensor) -> Tensor:
        return super().forward(x0, x1, y)
