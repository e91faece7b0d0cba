"""Losses on pairs of embeddings, such as two views of one sample."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bridge.contrib.checks import check_choice, check_same_shape
from bridge.contrib.losses.pairs import safe_sqrt, same_label
from bridge.contrib.losses.reduction import reduce
from bridge.errors import UsageError

_REDUCTIONS = ("mean", "sum", "none")


class _MarginLoss(nn.Module):
    def __init__(self, margin: float = 1.0, reduction: str | None = "mean") -> None:
        super().__init__()
        self.margin = margin
        self.reduction = reduction or "none"

    def _contrast(self, distance: Tensor, dissimilar: Tensor) -> Tensor:
        shortfall = (self.margin - distance).clamp(min=0)
        losses = (1 - dissimilar) * distance**2 + dissimilar * shortfall**2
        if self.reduction == "mean":
            return losses.sum() / 2 / len(dissimilar)
        return reduce(losses, self.reduction)


class ContrastiveDistanceLoss(_MarginLoss):
    """Pull pairs marked 0 together and push those marked 1 out to `margin` (Hadsell et al., 2006).

    The mean is halved; the sum is not.
    """

    def forward(self, distance_pred: Tensor, distance_true: Tensor) -> Tensor:
        return self._contrast(distance_pred, distance_true)


class ContrastiveEmbeddingLoss(_MarginLoss):
    """`ContrastiveDistanceLoss` on the Euclidean distances of two batches of embeddings."""

    def forward(
        self, embeddings_left: Tensor, embeddings_right: Tensor, distance_true: Tensor
    ) -> Tensor:
        squares = ((embeddings_left - embeddings_right) ** 2).sum(1)
        return self._contrast(safe_sqrt(squares), distance_true)


class ContrastivePairwiseEmbeddingLoss(_MarginLoss):
    """Cross entropy of picking each row's counterpart by dot product. `margin` plays no part."""

    def forward(self, embeddings_pred: Tensor, embeddings_true: Tensor) -> Tensor:
        counterparts = torch.arange(len(embeddings_pred), device=embeddings_pred.device)
        similarity = embeddings_pred @ embeddings_true.T
        return F.cross_entropy(similarity, counterparts, reduction=self.reduction)


class BarlowTwinsLoss(nn.Module):
    """How far two views' cross-correlation is from the identity (Zbontar et al., 2021)."""

    def __init__(self, offdiag_lambda: float = 1.0, eps: float = 1e-12) -> None:
        super().__init__()
        self.offdiag_lambda = offdiag_lambda
        self.eps = eps

    def forward(self, embeddings_left: Tensor, embeddings_right: Tensor) -> Tensor:
        check_same_shape(embeddings_left, embeddings_right)
        if embeddings_left.ndim != 2 or len(embeddings_left) < 2:
            shape = list(embeddings_left.shape)
            raise UsageError(f"embeddings must be a matrix of two rows or more, not {shape}")
        left, right = self._standardise(embeddings_left), self._standardise(embeddings_right)
        correlation = left.T @ right / len(left)
        redundancy = (correlation.clone().fill_diagonal_(0) ** 2).sum()
        return ((correlation.diagonal() - 1) ** 2).sum() + self.offdiag_lambda * redundancy

    def _standardise(self, rows: Tensor) -> Tensor:
        return (rows - rows.mean(0)) / (rows.var(0) + self.eps).sqrt()


class NTXentLoss(nn.Module):
    """SimCLR's loss at temperature `tau`: pick each view's pair among all (Chen et al., 2020)."""

    def __init__(self, tau: float, reduction: str = "mean") -> None:
        super().__init__()
        check_choice("reduction", reduction, _REDUCTIONS)
        self.tau = tau
        self.reduction = reduction

    def forward(self, features1: Tensor, features2: Tensor) -> Tensor:
        check_same_shape(features1, features2)
        affinities = _affinities(F.normalize(torch.cat([features1, features2])), self.tau)
        twins = F.cosine_similarity(features1, features2) / self.tau
        return reduce(_log_sum_of_others(affinities, self.tau) - twins.repeat(2), self.reduction)


class SupervisedContrastiveLoss(nn.Module):
    """SupCon (Khosla et al., 2020), averaging positives `in` or `out` of the logarithm."""

    def __init__(self, tau: float, reduction: str = "mean", pos_aggregation: str = "in") -> None:
        super().__init__()
        check_choice("reduction", reduction, _REDUCTIONS)
        check_choice("pos_aggregation", pos_aggregation, ("in", "out"))
        self.tau = tau
        self.reduction = reduction
        self.pos_aggregation = pos_aggregation

    def forward(self, features: Tensor, targets: Tensor) -> Tensor:
        affinities, alike = _affinities(self._directions(features), self.tau), same_label(targets)
        positives = alike.sum(1) - 1
        if not positives.all():
            raise UsageError(
                "a label occurs only once in this batch, so its sample has no positive",
                fix="use a batch sampler that takes several samples of each label",
            )
        if self.pos_aggregation == "in":
            attraction = _log_sum_of_others(affinities * alike, self.tau) - positives.log()
        else:
            attraction = ((affinities.log() * alike).sum(1) - 1 / self.tau) / positives
        return reduce(_log_sum_of_others(affinities, self.tau) - attraction, self.reduction)

    def _directions(self, features: Tensor) -> Tensor:
        return F.normalize(features)


def _affinities(directions: Tensor, tau: float) -> Tensor:
    """Return `exp(cosine / tau)` of all pairs. At a low `tau`, the order of operations matters."""
    cosines = 1 - torch.cdist(directions, directions) ** 2 / 2
    return (cosines / tau).exp()


def _log_sum_of_others(affinities: Tensor, tau: float) -> Tensor:
    return (affinities.sum(1) - math.e ** (1 / tau)).log()
