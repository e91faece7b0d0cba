"""Overlap losses that average over channels, and the earlier ones that pool them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from bridge.contrib.losses import activated
from bridge.metrics import overlap
from bridge.releases.serving import served_function
from bridge.utils.activations import get_activation_fn


def _channel_mean(
    score: Callable[..., Tensor],
    outputs: Tensor,
    targets: Tensor,
    activation: str | None,
    **options: Any,
) -> Tensor:
    return score(get_activation_fn(activation)(outputs), targets, mode="macro", **options)


class DiceLoss(activated.DiceLoss):
    """One minus the Dice score, averaged over channels."""

    @staticmethod
    def _score(*args: Any, **kwargs: Any) -> Tensor:
        return _channel_mean(overlap.dice, *args, **kwargs)


class IoULoss(activated.IoULoss):
    """One minus the intersection over the union, averaged over channels."""

    @staticmethod
    def _score(*args: Any, **kwargs: Any) -> Tensor:
        return _channel_mean(overlap.iou, *args, **kwargs)


class BCEDiceLoss(activated.BCEDiceLoss):
    """A weighted sum of binary cross entropy and `DiceLoss`."""

    _region_loss = DiceLoss


class BCEIoULoss(activated.BCEIoULoss):
    """Binary cross entropy plus `IoULoss`."""

    _region_loss = IoULoss


class PooledDiceLoss(activated.DiceLoss):
    """One minus the Dice score of the whole batch."""

    @staticmethod
    def _score(*args: Any, **kwargs: Any) -> Tensor:
        return served_function(20, "utils.metrics.dice")(*args, **kwargs)


class PooledIoULoss(activated.IoULoss):
    """One minus the intersection over the union of the whole batch."""

    @staticmethod
    def _score(*args: Any, **kwargs: Any) -> Tensor:
        return served_function(20, "utils.metrics.iou")(*args, **kwargs)


class PooledBCEDiceLoss(activated.BCEDiceLoss):
    """A weighted sum of binary cross entropy and `PooledDiceLoss`."""

    _region_loss = PooledDiceLoss


class PooledBCEIoULoss(activated.BCEIoULoss):
    """Binary cross entropy plus `PooledIoULoss`."""

    _region_loss = PooledIoULoss
