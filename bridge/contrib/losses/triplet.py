"""Losses that keep an anchor nearer to its positives than to its negatives."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bridge.contrib.losses.pairs import (
    batch_all,
    cosine_distance,
    positive_pairs,
    safe_sqrt,
    same_label,
)
from bridge.contrib.losses.reduction import reduce
from bridge.errors import UsageError
from bridge.notices import notify

EPS = 1e-8


def triplet_loss(embeddings: Tensor, labels: Tensor, margin: float = 0.3) -> Tensor:
    """Return the mean margin violation, in cosine distance, of the triplets of `batch_all`."""
    if labels.min() >= -1:
        notify(
            "TripletLossV2 and triplet_loss, as in Catalyst, count only labels below -1, so this "
            "loss is 0 and trains nothing. TripletLoss works with ordinary labels."
        )
    distances = cosine_distance(embeddings)
    violations = (distances.unsqueeze(2) - distances.unsqueeze(1) + margin).relu()
    violations = violations * batch_all(labels)
    return violations.sum() / ((violations > EPS).sum().float() + EPS)


class TripletLoss(nn.Module):
    """Each anchor against its hardest positive and negative, in squared Euclidean distance."""

    def __init__(self, margin: float = 0.3) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, embeddings: Tensor, targets: Tensor) -> Tensor:
        return self._batch_hard_triplet_loss(embeddings, targets, self.margin)

    def _batch_hard_triplet_loss(
        self, embeddings: Tensor, labels: Tensor, margin: float, squared: bool = True
    ) -> Tensor:
        distances = self._pairwise_distances(embeddings, squared=squared)
        positives = self._get_anchor_positive_triplet_mask(labels).to(distances.dtype)
        negatives = self._get_anchor_negative_triplet_mask(labels).to(distances.dtype)
        farthest_positive = (distances * positives).max(1).values
        out_of_reach = distances.max(1, keepdim=True).values * (1 - negatives)
        nearest_negative = (distances + out_of_reach).min(1).values
        return (farthest_positive - nearest_negative + margin).clamp(min=0).mean()

    def _pairwise_distances(self, embeddings: Tensor, squared: bool = False) -> Tensor:
        products = embeddings @ embeddings.T
        lengths = products.diagonal()
        squares = (lengths.unsqueeze(1) - 2 * products + lengths).clamp(min=0)
        return squares if squared else safe_sqrt(squares)

    def _get_anchor_positive_triplet_mask(self, labels: Tensor) -> Tensor:
        return positive_pairs(labels)

    def _get_anchor_negative_triplet_mask(self, labels: Tensor) -> Tensor:
        return ~same_label(labels)


class TripletLossV2(nn.Module):
    """`triplet_loss` as a criterion."""

    def __init__(self, margin: float = 0.3) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, embeddings: Tensor, targets: Tensor) -> Tensor:
        return triplet_loss(embeddings, targets, self.margin)


class TripletPairwiseEmbeddingLoss(nn.Module):
    """Each row against its own counterpart and the most similar other one, by dot product."""

    def __init__(self, margin: float = 0.3, reduction: str | None = "mean") -> None:
        super().__init__()
        self.margin = margin
        self.reduction = reduction or "none"

    def forward(self, embeddings_pred: Tensor, embeddings_true: Tensor) -> Tensor:
        similarity = embeddings_pred @ embeddings_true.T
        rivals = similarity.detach().clone().fill_diagonal_(-torch.inf).argmax(1, keepdim=True)
        hardest = similarity.gather(1, rivals).squeeze(1)
        return reduce(F.relu(self.margin - similarity.diagonal() + hardest), self.reduction)


class TripletMarginLossWithSampler(nn.Module):
    """torch's `TripletMarginLoss` on the triplets that an in-batch sampler picks."""

    def __init__(self, margin: float, sampler_inbatch: Any) -> None:
        super().__init__()
        self._sampler_inbatch = sampler_inbatch
        self._triplet_margin_loss = nn.TripletMarginLoss(margin)

    def forward(self, features: Tensor, labels: Tensor | list[int]) -> Tensor:
        triplets = self._sampler_inbatch.sample(features=features, labels=_as_list(labels))
        return self._triplet_margin_loss(*triplets)


def _as_list(labels: Tensor | list[int]) -> list[int]:
    if not isinstance(labels, Tensor):
        return list(labels)
    if labels.squeeze().ndim != 1 or labels.is_floating_point():
        raise UsageError(
            f"labels must be one integer a sample, not {labels.dtype} of shape {list(labels.shape)}"
        )
    return labels.squeeze().tolist()
