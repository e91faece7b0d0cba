"""Scores by Catalyst's formulas.

Those of torchmetrics take hard masks, have no epsilon and rank tied scores otherwise, so their
numbers differ a little.
"""

import torch
from torch import Tensor, nn


def predict(outputs: Tensor, activation: str | None, threshold: float | None = None) -> Tensor:
    """`activation` names a class of `torch.nn`. Without a `threshold`, the result is soft."""
    scores = getattr(nn, activation)()(outputs) if activation else outputs
    return scores if threshold is None else (scores > threshold).float()


def top_k_accuracy(scores: Tensor, labels: Tensor, k: int, full_marks: float = 1) -> Tensor:
    hits = scores.topk(k).indices == labels[:, None]
    return hits.sum(dtype=torch.float32) * (full_marks / len(labels))


def overlap(kind: str, shared: Tensor, both: Tensor, eps: float, if_empty: float = 1) -> Tensor:
    """Dice or IoU, from the area that is shared and the sum of the two areas."""
    credit = if_empty * eps * (both == 0)
    if kind == "dice":
        return (2 * shared + credit) / (both + eps)
    return (shared + credit) / (both - shared + eps)


def areas_by_channel(predicted: Tensor, targets: Tensor) -> Tensor:
    pairs = torch.stack([predicted * targets, predicted + targets])
    return pairs.transpose(1, 2).flatten(2).sum(2)


def overlap_score(
    outputs: Tensor,
    targets: Tensor,
    kind: str,
    threshold: float | None = None,
    eps: float = 1e-7,
    if_empty: float = 1,
    by_channel: bool = False,
) -> Tensor:
    """`dice` or `iou` of a batch as a whole, or of each of its channels."""
    predicted = predict(outputs, None, threshold)
    if by_channel:
        shared, both = areas_by_channel(predicted, targets)
    else:
        shared, both = (predicted * targets).sum(), predicted.sum() + targets.sum()
    return overlap(kind, shared, both, eps, if_empty)


def pooled_fbeta(
    outputs: Tensor,
    targets: Tensor,
    threshold: float | None = None,
    beta: float = 1,
    eps: float = 1e-7,
) -> Tensor:
    """The F-score of all the elements of a batch."""
    predicted = predict(outputs, None, threshold)
    credit = (1 + beta**2) * (predicted * targets).sum()
    return (credit + eps) / (beta**2 * targets.sum() + predicted.sum() + eps)


def counts_by_class(outputs: Tensor, targets: Tensor) -> Tensor:
    """How often each class was rightly predicted, predicted at all, and true."""
    predicted = nn.functional.one_hot(outputs.argmax(1), outputs.shape[1])
    true = nn.functional.one_hot(targets.long().flatten(), outputs.shape[1])
    return torch.stack([predicted * true, predicted, true]).sum(1).float()


def roc_area(scores: Tensor, targets: Tensor) -> Tensor:
    """Tied scores keep their order. NaN unless there are both positive and negative samples."""
    hits = targets[scores.argsort(descending=True)].double()
    return (hits.cumsum(0) * (1 - hits)).sum() / (hits.sum() * (1 - hits).sum())
