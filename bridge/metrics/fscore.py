"""Precision, recall and F-scores. Catalyst's epsilons show in the fifth digit, so these are not
torchmetrics' versions."""

from typing import Any

import numpy as np
from torch import Tensor

from bridge.errors import UsageError
from bridge.metrics.counts import get_multiclass_statistics
from bridge.metrics.formulas import computes


def _share_right(right: Any, wrong: Any, zero_division: float) -> Any:
    total = right + wrong
    if np.ndim(total) == 0:
        return 1 - wrong / total if total else zero_division
    return np.where(total == 0, zero_division, 1 - wrong / np.where(total == 0, 1, total))


def precision_of_counts(tp: Any, fp: Any, zero_division: int = 0) -> Any:
    return _share_right(tp, fp, zero_division)


def recall_of_counts(tp: Any, fn: Any, zero_division: int = 0) -> Any:
    return _share_right(tp, fn, zero_division)


def damped_precision(tp: Any, fp: Any, eps: float = 1e-5) -> Any:
    return tp / (tp + fp + eps)


def damped_recall(tp: Any, fn: Any, eps: float = 1e-5) -> Any:
    return tp / (tp + fn + eps)


def lenient_precision(tp: Any, fp: Any, eps: float = 1e-5) -> Any:
    """1 if nothing is predicted."""
    return 1 - fp / (tp + fp + eps)


def lenient_recall(tp: Any, fn: Any, eps: float = 1e-5) -> Any:
    """1 if there is nothing to find."""
    return lenient_precision(tp, fn, eps)


def f1score(precision_value: Any, recall_value: Any, eps: float = 1e-5) -> Any:
    return 2 * (precision_value * recall_value) / (precision_value + recall_value + eps)


def get_binary_metrics(tp: Any, fp: Any, fn: Any, zero_division: int) -> tuple[Any, Any, Any]:
    """Precision, recall and F1."""
    both = precision_of_counts(tp, fp, zero_division), recall_of_counts(tp, fn, zero_division)
    return *both, f1score(*both)


def get_aggregated_metrics(
    tp: Any, fp: Any, fn: Any, support: Any, zero_division: int = 0
) -> tuple[tuple[Any, ...], ...]:
    """Precision, recall, F1 and support: per class, micro, macro, and weighted by support."""
    tp, fp, fn, sizes = map(np.asarray, (tp, fp, fn, support))
    precisions = precision_of_counts(tp, fp, zero_division).astype(float)
    recalls = recall_of_counts(tp, fn, zero_division).astype(float)
    scores = (precisions, recalls, f1score(precisions, recalls))
    micro = get_binary_metrics(tp.sum(), fp.sum(), fn.sum(), zero_division)
    with np.errstate(invalid="ignore"):
        macro = [score.sum() / len(score) for score in scores]
        shares = sizes / sizes.sum()
    weighted = [(score * shares).sum() if len(score) else np.nan for score in scores]
    return (*scores, support), (*micro, None), (*macro, None), (*weighted, None)


def precision_recall_fbeta_support(
    outputs: Tensor,
    targets: Tensor,
    beta: float = 1,
    eps: float = 1e-6,
    argmax_dim: int = -1,
    num_classes: int | None = None,
    zero_division: int = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The four values of each class. As in Catalyst, `eps` makes 0/0 come out as 1, whatever
    `zero_division` says."""
    _, fp, fn, tp, support, _ = get_multiclass_statistics(outputs, targets, argmax_dim, num_classes)
    precisions, recalls = ((tp + eps) / (wrong + tp + eps) for wrong in (fp, fn))
    fbeta = (1 + beta**2) * precisions * recalls / (beta**2 * precisions + recalls)
    return precisions, recalls, fbeta, support


@computes("precision")
def precision(
    outputs: Tensor,
    targets: Tensor,
    argmax_dim: int = -1,
    eps: float = 1e-7,
    num_classes: int | None = None,
) -> Tensor:
    return precision_recall_fbeta_support(outputs, targets, 1, eps, argmax_dim, num_classes)[0]


@computes("recall")
def recall(
    outputs: Tensor,
    targets: Tensor,
    argmax_dim: int = -1,
    eps: float = 1e-7,
    num_classes: int | None = None,
) -> Tensor:
    return precision_recall_fbeta_support(outputs, targets, 1, eps, argmax_dim, num_classes)[1]


@computes("fbeta")
def fbeta_score(
    outputs: Tensor,
    targets: Tensor,
    beta: float = 1.0,
    eps: float = 1e-7,
    argmax_dim: int = -1,
    num_classes: int | None = None,
) -> Tensor:
    if beta < 0:
        raise UsageError(f"`beta` must not be negative, but is {beta}")
    return precision_recall_fbeta_support(outputs, targets, beta, eps, argmax_dim, num_classes)[2]


def f1_score(
    outputs: Tensor,
    targets: Tensor,
    eps: float = 1e-7,
    argmax_dim: int = -1,
    num_classes: int | None = None,
) -> Tensor:
    return fbeta_score(outputs, targets, 1, eps, argmax_dim, num_classes)
