"""Overlap losses that apply an activation first, so that they take logits.

They pool the whole batch. A release that scores otherwise overrides `_score`.
"""

from functools import partial

from torch import Tensor, nn

from bridge.errors import UsageError
from bridge.metrics.overlap import pooled_dice, pooled_iou


class DiceLoss(nn.Module):
    """One minus the Dice score. With a `threshold` it has no gradient."""

    _score = staticmethod(pooled_dice)

    def __init__(
        self, eps: float = 1e-7, threshold: float | None = None, activation: str | None = "Sigmoid"
    ) -> None:
        super().__init__()
        self.loss_fn = partial(self._score, eps=eps, threshold=threshold, activation=activation)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return 1 - self.loss_fn(logits, targets)


class IoULoss(nn.Module):
    """One minus the intersection over the union. With a `threshold` it has no gradient."""

    _score = staticmethod(pooled_iou)

    def __init__(
        self, eps: float = 1e-7, threshold: float | None = None, activation: str | None = "Sigmoid"
    ) -> None:
        super().__init__()
        self.metric_fn = partial(self._score, eps=eps, threshold=threshold, activation=activation)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return 1 - self.metric_fn(outputs, targets)


class BCEDiceLoss(nn.Module):
    """A weighted sum of binary cross entropy and `DiceLoss`. A term of weight 0 is not computed."""

    _region_loss: type[nn.Module] = DiceLoss

    def __init__(
        self,
        eps: float = 1e-7,
        threshold: float | None = None,
        activation: str | None = "Sigmoid",
        bce_weight: float = 0.5,
        dice_weight: float = 0.5,
    ) -> None:
        super().__init__()
        if not (bce_weight or dice_weight):
            raise UsageError("`bce_weight` and `dice_weight` are both 0, which leaves no loss")
        self.bce_weight = bce_weight
        self.dice_weight = dice_weight
        self.bce_loss = nn.BCEWithLogitsLoss()
        self.dice_loss = self._region_loss(eps, threshold, activation)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        terms = ((self.dice_weight, self.dice_loss), (self.bce_weight, self.bce_loss))
        first, *others = (weight * loss(outputs, targets) for weight, loss in terms if weight)
        return sum(others, first)


class BCEIoULoss(nn.Module):
    """Binary cross entropy, to which `reduction` applies, plus `IoULoss`."""

    _region_loss: type[nn.Module] = IoULoss

    def __init__(
        self,
        eps: float = 1e-7,
        threshold: float | None = None,
        activation: str | None = "Sigmoid",
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        self.bce_loss = nn.BCEWithLogitsLoss(reduction=reduction)
        self.iou_loss = self._region_loss(eps, threshold, activation)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.iou_loss(outputs, targets) + self.bce_loss(outputs, targets)
