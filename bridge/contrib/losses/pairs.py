"""Distances and label masks for all pairs and triplets of a batch."""

import torch
from torch import Tensor
from torch.nn import functional as F


def euclidean_distance(x: Tensor, y: Tensor | None = None) -> Tensor:
    """Return the *squared* distance from each row of `x` to each row of `y` (default: `x`)."""
    y = x if y is None else y
    lengths = (x**2).sum(1, keepdim=True) + (y**2).sum(1)
    return (lengths - 2 * (x @ y.T)).clamp(min=0)


def cosine_distance(x: Tensor, z: Tensor | None = None) -> Tensor:
    """Return one minus the cosine of each row of `x` with each row of `z` (default: `x`)."""
    directions = F.normalize(x)
    return 1 - directions @ (directions if z is None else F.normalize(z)).T


def safe_sqrt(squares: Tensor) -> Tensor:
    """Return a square root whose gradient at zero is zero, not infinite."""
    zero = squares == 0
    return squares.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def same_label(labels: Tensor) -> Tensor:
    return labels.unsqueeze(0) == labels.unsqueeze(1)


def positive_pairs(labels: Tensor) -> Tensor:
    """Return a mask of the pairs that are two different samples of one label."""
    return same_label(labels) & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)


def batch_all(labels: Tensor, exclude_negatives: bool = True) -> Tensor:
    """Return 1 at `[anchor, positive, negative]` for each triplet that counts, else 0."""
    valid = positive_pairs(labels).unsqueeze(2) & ~same_label(labels).unsqueeze(1)
    return (valid & create_negative_mask(labels) if exclude_negatives else valid).float()


def create_negative_mask(labels: Tensor, neg_label: int = -1) -> Tensor:
    """Catalyst's triplet filter: the anchor and the positive need labels *below* `neg_label`.

    So does the negative, unless its label is the anchor's plus `neg_label`.
    """
    anchor, positive, negative = labels[:, None, None], labels[None, :, None], labels[None, None]
    usable_negative = (negative < neg_label) | (negative == anchor + neg_label)
    return (anchor < neg_label) & (positive < neg_label) & usable_negative
