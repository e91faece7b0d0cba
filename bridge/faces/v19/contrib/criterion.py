"""Losses, with the argument names of 19.x, where a mean is `elementwise_mean`."""

from torch import Tensor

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


class HuberLoss(regression.HuberLoss):
    """Huber loss, weighted and averaged over axis 1 before `reduction` applies."""

    def __init__(self, clip_delta: float = 1.0, reduction: str | None = "elementwise_mean") -> None:
        super().__init__(clip_delta, _shared_name(reduction))

    def forward(self, y_pred: Tensor, y_true: Tensor, weights: Tensor | None = None) -> Tensor:
        return super().forward(y_pred, y_true, weights)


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
