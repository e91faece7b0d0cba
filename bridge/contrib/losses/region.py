"""Losses on the overlap of masks, channel by channel. They take probabilities, not logits."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from bridge.contrib.checks import check_choice
from bridge.metrics import overlap

_MODES = ("micro", "macro", "weighted")


class _OverlapLoss(nn.Module):
    """One minus a score, of all channels pooled (`micro`), averaged (`macro`) or `weighted`."""

    _score: Callable[..., Tensor]

    def __init__(
        self,
        class_dim: int = 1,
        mode: str = "macro",
        weights: Sequence[float] | None = None,
        eps: float = 1e-7,
    ) -> None:
        super().__init__()
        check_choice("mode", mode, _MODES)
        self.loss_fn = partial(
            self._score, class_dim=class_dim, mode=mode, weights=weights, eps=eps
        )

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return 1 - self.loss_fn(outputs, targets)


class DiceLoss(_OverlapLoss):
    """One minus the Dice score."""

    _score = staticmethod(overlap.dice)


class IoULoss(_OverlapLoss):
    """One minus the intersection over the union."""

    _score = staticmethod(overlap.iou)


class TrevskyLoss(_OverlapLoss):
    """One minus the Tversky index: `alpha` weighs false negatives, `beta` false positives."""

    _score = staticmethod(overlap.trevsky)

    def __init__(
        self,
        alpha: float,
        beta: float | None = None,
        class_dim: int = 1,
        mode: str = "macro",
        weights: Sequence[float] | None = None,
        eps: float = 1e-7,
    ) -> None:
        super().__init__(class_dim, mode, weights, eps)
        self.loss_fn = partial(self.loss_fn, alpha=alpha, beta=beta)


class FocalTrevskyLoss(nn.Module):
    """The mean over samples of each one's `TrevskyLoss` to the power `gamma`."""

    def __init__(
        self,
        alpha: float,
        beta: float | None = None,
        gamma: float = 4 / 3,
        class_dim: int = 1,
        mode: str = "macro",
        weights: Sequence[float] | None = None,
        eps: float = 1e-7,
    ) -> None:
        super().__init__()
        self.gamma = gamma
        self.trevsky_loss = TrevskyLoss(alpha, beta, class_dim, mode, weights, eps)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        samples = zip(outputs.split(1), targets.split(1), strict=True)
        return torch.stack([self.trevsky_loss(*sample) ** self.gamma for sample in samples]).mean()


class SmoothingDiceLoss(nn.Module):
    """Dice loss with squares in the denominator, so that soft targets can be met exactly.

    It also takes the mode `per-class`, which gives a loss for each channel.
    """

    def __init__(
        self,
        class_dim: int = 1,
        mode: str = "macro",
        weights: Sequence[float] | None = None,
        eps: float = 1e-7,
    ) -> None:
        super().__init__()
        check_choice("mode", mode, overlap.MODES)
        self.class_dim = class_dim
        self.mode = mode
        self.weights = weights
        self.eps = eps

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        axes = list(range(outputs.ndim))
        if self.mode != "micro":
            del axes[self.class_dim]
        squares = (outputs**2).sum(axes) + (targets**2).sum(axes)
        scores = 2 * (outputs * targets).sum(axes) / (squares + self.eps)
        if self.mode == "weighted":
            overlap.require_one_per_class("weights", self.weights, len(scores))
            return 1 - (scores * torch.as_tensor(self.weights).to(scores)).sum()
        return 1 - (scores.mean() if self.mode == "macro" else scores)
