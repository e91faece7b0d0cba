"""Losses for real-valued targets and for distributions over them."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bridge.contrib.losses.reduction import reduce
from bridge.notices import notify


class HuberLoss(nn.Module):
    """Huber loss, weighted and averaged over axis 1 before `reduction` applies.

    Unlike torch's, it broadcasts its arguments without complaint.
    """

    def __init__(self, clip_delta: float = 1.0, reduction: str | None = "mean") -> None:
        super().__init__()
        self.clip_delta = clip_delta
        self.reduction = reduction or "none"

    def forward(self, output: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
        error = (target - output).abs()
        clipped = error.clamp(max=self.clip_delta)
        losses = 0.5 * clipped**2 + self.clip_delta * (error - clipped)
        if weights is not None:
            losses = losses * weights
        return reduce(losses.mean(1) if losses.ndim > 1 else losses, self.reduction)


def wing_loss(
    outputs: Tensor,
    targets: Tensor,
    width: float = 5,
    curvature: float = 0.5,
    reduction: str = "mean",
) -> Tensor:
    """Compute the wing loss: logarithmic below `width`, linear above (Feng et al., 2018)."""
    error = (targets - outputs).abs()
    offset = width - width * math.log(1 + width / curvature)
    near = width * (1 + error / curvature).log()
    return reduce(torch.where(error < width, near, error - offset), reduction)


class WingLoss(nn.Module):
    """`wing_loss` as a criterion."""

    def __init__(self, width: float = 5, curvature: float = 0.5, reduction: str = "mean") -> None:
        super().__init__()
        self.loss_fn = partial(wing_loss, width=width, curvature=curvature, reduction=reduction)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.loss_fn(outputs, targets)


class RSquareLoss(nn.Module):
    """The batch's R² itself, so higher is better: minimising it makes the fit worse."""

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        notify("RSquareLoss is, as in Catalyst, R² itself: to train on it, negate it.")
        return 1 - F.mse_loss(outputs, targets) / targets.var(correction=0)


class CategoricalRegressionLoss(nn.Module):
    """Cross entropy against a distribution projected on fixed atoms (Bellemare et al., 2017)."""

    def __init__(self, num_atoms: int, v_min: float, v_max: float) -> None:
        super().__init__()
        self.num_atoms = num_atoms
        self.v_min = v_min
        self.v_max = v_max
        self.delta_z = (v_max - v_min) / (num_atoms - 1)
        self.z = torch.linspace(v_min, v_max, num_atoms)

    def forward(self, logits_t: Tensor, logits_tp1: Tensor, atoms_target_t: Tensor) -> Tensor:
        moved = atoms_target_t.clamp(self.v_min, self.v_max)
        gaps = (moved.unsqueeze(1) - self.z.to(moved.device).unsqueeze(1)).abs()
        shares = (1 - gaps / self.delta_z).clamp(0, 1)
        projected = torch.einsum("bij,bj->bi", shares, logits_tp1.softmax(-1)).detach()
        return -(projected * logits_t.log_softmax(-1)).sum(-1).mean()


class QuantileRegressionLoss(nn.Module):
    """Quantile Huber loss between each predicted and each target atom (Dabney et al., 2018)."""

    def __init__(self, num_atoms: int = 51, clip_delta: float = 1.0) -> None:
        super().__init__()
        self.num_atoms = num_atoms
        half_step = 1 / (2 * num_atoms)
        self.tau = torch.linspace(half_step, 1 - half_step, num_atoms)
        self.criterion = HuberLoss(clip_delta)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        predicted, wanted = outputs.unsqueeze(2), targets.unsqueeze(1)
        quantiles = self.tau.to(outputs.device).unsqueeze(1)
        weights = (quantiles - (wanted < predicted).float()).abs() / self.num_atoms
        return self.criterion(predicted, wanted, weights)
