"""Losses that pull the embeddings of one label together."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bridge.contrib.losses.pairs import euclidean_distance, same_label
from bridge.contrib.losses.triplet import EPS
from bridge.errors import UsageError


def margin_loss(
    embeddings: Tensor,
    labels: Tensor,
    alpha: float = 0.2,
    beta: float = 1.0,
    skip_labels: int | Sequence[int] = -1,
) -> Tensor:
    """Keep pairs `alpha` clear of the boundary `beta`, on their own side (Wu et al., 2017).

    A pair is left out only if both its labels are in `skip_labels`.
    """
    directions = F.normalize(embeddings)
    beyond = euclidean_distance(directions) - beta
    violations = (alpha + torch.where(same_label(labels), beyond, -beyond)).relu()
    skipped = torch.isin(labels, labels.new_tensor(skip_labels))
    counted = (~(skipped.unsqueeze(0) & skipped.unsqueeze(1))).float()
    return (counted * violations).sum() / (counted.sum() + EPS)


class MarginLoss(nn.Module):
    """`margin_loss` as a criterion."""

    def __init__(
        self, alpha: float = 0.2, beta: float = 1.0, skip_labels: int | Sequence[int] = -1
    ) -> None:
        super().__init__()
        self.alpha = alpha
        self.beta = beta
        self.skip_labels = skip_labels

    def forward(self, embeddings: Tensor, targets: Tensor) -> Tensor:
        return margin_loss(embeddings, targets, self.alpha, self.beta, self.skip_labels)


class CircleLoss(nn.Module):
    """Circle loss over all pairs of a batch of unit vectors (Sun et al., 2020)."""

    def __init__(self, margin: float, gamma: float) -> None:
        super().__init__()
        self.margin = margin
        self.gamma = gamma

    def forward(self, normed_features: Tensor, labels: Tensor) -> Tensor:
        similarity, alike = normed_features @ normed_features.T, same_label(labels)
        within, between = similarity[alike.triu(1)], similarity[(~alike).triu(1)]
        pull = (1 - within.detach() + self.margin).relu() * (1 - self.margin - within)
        push = (between.detach() + self.margin).relu() * (between - self.margin)
        return F.softplus((push * self.gamma).logsumexp(0) + (pull * self.gamma).logsumexp(0))


class CenterLossFunc(torch.autograd.Function):
    """Half the squared distance to each sample's centre, with the paper's update of the centres.

    A centre's gradient is divided by one plus its samples, and ignores any factor on the loss.
    """

    @staticmethod
    def forward(ctx: Any, feature: Tensor, label: Tensor, centers: Tensor) -> Tensor:
        offsets = feature - centers[label.long()]
        ctx.save_for_backward(offsets, label.long(), centers)
        return (offsets**2).sum(1).sum() / 2

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, None, Tensor]:
        offsets, labels, centers = ctx.saved_tensors
        pull = offsets.new_zeros(centers.shape).index_add(0, labels, -offsets)
        members = labels.bincount(minlength=len(centers)).unsqueeze(1)
        return grad_outputs[0] * offsets, None, pull / (1 + members)


class CenterLoss(nn.Module):
    """Centre loss (Wen et al., 2016). The centres learn only if an optimizer is given them."""

    def __init__(self, num_classes: int, feature_dim: int) -> None:
        super().__init__()
        self.centers = nn.Parameter(torch.randn(num_classes, feature_dim))
        self.feature_dim = feature_dim
        self.loss_fn = CenterLossFunc.apply

    def forward(self, feature: Tensor, label: Tensor) -> Tensor:
        rows = feature.reshape(len(feature), -1)
        if rows.size(1) != self.feature_dim:
            raise UsageError(f"feature_dim is {self.feature_dim}, but a sample has {rows.size(1)}")
        return self.loss_fn(rows, label, self.centers)
