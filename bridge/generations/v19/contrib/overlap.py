"""Overlap losses on the release's own `dice` and `iou`, whose score of empty masks changed."""

from typing import Any

from torch import Tensor

from bridge.contrib.losses import activated
from bridge.releases.serving import served_function


class DiceLoss(activated.DiceLoss):
    """One minus the Dice score of the whole batch."""

    @staticmethod
    def _score(*args: Any, **kwargs: Any) -> Tensor:
        return served_function(19, "dl.utils.criterion.dice")(*args, **kwargs)


class IoULoss(activated.IoULoss):
    """One minus the intersection over the union of the whole batch."""

    @staticmethod
    def _score(*args: Any, **kwargs: Any) -> Tensor:
        return served_function(19, "dl.utils.criterion.iou")(*args, **kwargs)


class BCEDiceLoss(activated.BCEDiceLoss):
    """A weighted sum of binary cross entropy and `DiceLoss`."""

    _region_loss = DiceLoss


class BCEIoULoss(activated.BCEIoULoss):
    """Binary cross entropy plus `IoULoss`."""

    _region_loss = IoULoss


class UnweightedBCEDiceLoss(BCEDiceLoss):
    """The first `BCEDiceLoss`: the plain sum, so twice the later default."""

    def __init__(
        self, eps: float = 1e-7, threshold: float | None = None, activation: str | None = "Sigmoid"
    ) -> None:
        super().__init__(eps, threshold, activation, bce_weight=1, dice_weight=1)
