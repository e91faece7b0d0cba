"""Choosing anchors, positives and negatives within a batch.

Rows are listed in the order of Python's sets, as in Catalyst: draws and ties depend on it.
"""

import itertools
import random
import sys
from abc import ABC, abstractmethod
from collections import Counter
from typing import Any

import torch
from torch import Tensor

from bridge.errors import UsageError

TTriplets = tuple[Tensor, Tensor, Tensor]
TTripletsIds = tuple[list[int], list[int], list[int]]
TLabels = list[int] | Tensor


def find_value_ids(it: Any, value: Any) -> list[int]:
    """Return the positions at which `value` occurs."""
    return [position for position, item in enumerate(it) if item == value]


def convert_labels2list(labels: TLabels) -> list[int]:
    """Return a new list, from a list or from a row or column of integers."""
    if isinstance(labels, list):
        return list(labels)
    if not isinstance(labels, Tensor):
        raise TypeError(f"labels must be a list or a tensor, not {type(labels).__name__}")
    if labels.squeeze().ndim != 1 or labels.is_floating_point():
        raise UsageError(f"labels must be a row of integers, not {labels.dtype} of {labels.shape}")
    return labels.squeeze().tolist()


def _check_class_sizes(labels: list[int]) -> Counter[int]:
    sizes = Counter(labels)
    if len(sizes) < 2 or min(sizes.values()) < 2:
        raise UsageError(
            f"triplets need two or more classes of two or more rows; the batch has {dict(sizes)}",
            fix="draw the batches with BatchBalanceClassSampler or BalanceBatchSampler",
        )
    return sizes


def _same_and_other(labels: list[int], label: int) -> tuple[set[int], set[int]]:
    same = set(find_value_ids(labels, label))
    return same, set(range(len(labels))) - same


class IInbatchTripletSampler(ABC):
    """Turns a batch's embeddings and labels into anchors, positives and negatives."""

    @abstractmethod
    def _check_input_labels(self, labels: list[int]) -> None: ...

    @abstractmethod
    def sample(self, features: Tensor, labels: TLabels) -> TTriplets: ...


class InBatchTripletsSampler(IInbatchTripletSampler):
    """A sampler whose triplets are rows of the batch; `_sample` gives their indices."""

    def _check_input_labels(self, labels: list[int]) -> None:
        _check_class_sizes(labels)

    @abstractmethod
    def _sample(self, features: Tensor, labels: list[int]) -> TTripletsIds: ...

    def sample(self, features: Tensor, labels: TLabels) -> TTriplets:
        listed = convert_labels2list(labels)
        self._check_input_labels(labels=listed)
        anchors, positives, negatives = self._sample(features, labels=listed)
        return features[anchors], features[positives], features[negatives]


class AllTripletsSampler(InBatchTripletsSampler):
    """Combines each pair of a class with each negative, shuffled, up to `max_output_triplets`."""

    def __init__(self, max_output_triplets: int = sys.maxsize) -> None:
        self._max_out_triplets = max_output_triplets

    def _sample(self, *_: Tensor, labels: list[int]) -> TTripletsIds:  # type: ignore[override]
        triplets = [
            (*pair, negative)
            for same, other in (_same_and_other(labels, label) for label in set(labels))
            for pair in itertools.combinations(same, 2)
            for negative in other
        ]
        chosen = random.sample(triplets, min(self._max_out_triplets, len(triplets)))
        anchors, positives, negatives = map(list, zip(*chosen, strict=True))
        return anchors, positives, negatives


class HardTripletsSampler(InBatchTripletsSampler):
    """Picks for each row the farthest row of its class, and the nearest of another."""

    def __init__(self, norm_required: bool = False) -> None:
        self._norm_required = norm_required

    def _on_sphere(self, points: Tensor) -> Tensor:
        return torch.nn.functional.normalize(points)

    def _sample(self, features: Tensor, labels: list[int]) -> TTripletsIds:
        if len(features) != len(labels):
            raise UsageError(f"there are {len(features)} embeddings but {len(labels)} labels")
        points = self._on_sphere(features.detach()) if self._norm_required else features.detach()
        return self._sample_from_distmat(distmat=torch.cdist(points, points), labels=labels)

    @staticmethod
    def _sample_from_distmat(distmat: Tensor, labels: list[int]) -> TTripletsIds:
        positives, negatives = [], []
        for anchor, distances in enumerate(distmat.tolist()):
            same, other = _same_and_other(labels, labels[anchor])
            positives.append(max(same - {anchor}, key=distances.__getitem__))
            negatives.append(min(other, key=distances.__getitem__))
        return list(range(len(labels))), positives, negatives


class HardClusterSampler(IInbatchTripletSampler):
    """Picks for each class its centre, its farthest row, and the nearest other centre."""

    def _check_input_labels(self, labels: list[int]) -> None:
        sizes = _check_class_sizes(labels)
        if len(set(sizes.values())) > 1:
            raise UsageError(f"each class needs equally many rows; the batch has {dict(sizes)}")

    @staticmethod
    def _get_labels_mask(labels: list[int]) -> Tensor:
        """A row for each class in ascending order, which marks the samples of that class."""
        given = torch.as_tensor(labels)
        return given.unique()[:, None] == given

    @staticmethod
    def _count_intra_class_distances(embeddings: Tensor, mean_vectors: Tensor) -> Tensor:
        """The squared distance of each sample, in a row for each class, from its centre."""
        return (embeddings - mean_vectors[:, None]).square().sum(dim=2)

    @staticmethod
    def _count_inter_class_distances(mean_vectors: Tensor) -> Tensor:
        return torch.cdist(mean_vectors, mean_vectors)

    @staticmethod
    def _fill_diagonal(matrix: Tensor, value: float) -> Tensor:
        return matrix.fill_diagonal_(value)

    def sample(self, features: Tensor, labels: TLabels) -> TTriplets:
        listed = convert_labels2list(labels)
        self._check_input_labels(listed)
        members = self._get_labels_mask(listed)
        rows = members.nonzero()[:, 1].view(len(members), -1)
        clusters = features[rows]
        centres = clusters.mean(dim=1)
        with torch.no_grad():
            farthest = self._count_intra_class_distances(clusters, centres).argmax(dim=1)
            between = self._count_inter_class_distances(centres)
            nearest = self._fill_diagonal(between, torch.inf).argmin(dim=1)
        return centres, clusters[torch.arange(len(rows)), farthest], centres[nearest]
