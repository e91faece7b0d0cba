"""Dice, IoU and Tversky scores of soft masks. All are differentiable, so losses build on them.

torchmetrics' versions take hard labels and have no epsilon, so the formulas are written out.
`dice`, `iou` and `trevsky` (Catalyst's spelling) score each channel; the `pooled_` ones score all
elements together, after an activation.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from bridge.errors import UsageError, suggest
from bridge.metrics.formulas import computes
from bridge.metrics.inputs import require_same_shape
from bridge.utils.activations import get_activation_fn

MODES = ("per-class", "micro", "macro", "weighted")


def _binarized(outputs: Tensor, threshold: float | None) -> Tensor:
    return outputs if threshold is None else (outputs > threshold).float()


def get_segmentation_statistics(
    outputs: Tensor, targets: Tensor, class_dim: int = 1, threshold: float | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """True positives, false positives and false negatives of each channel."""
    require_same_shape(outputs, targets)
    predicted, truth = (
        mask.float() if mask.dtype == torch.bool else mask
        for mask in (_binarized(outputs, threshold), targets)
    )
    others = list(range(truth.ndim))
    del others[class_dim]
    return (
        (predicted * truth).sum(others),
        (predicted * (1 - truth)).sum(others),
        (truth * (1 - predicted)).sum(others),
    )


def _if_empty(tp: Tensor, fp: Tensor, fn: Tensor, eps: float) -> Tensor:
    """The term that makes a channel that is rightly empty score 1."""
    return (tp + fp + fn == 0).float() * eps


@computes("iou", by_channel=True)
def iou_of_counts(tp: Tensor, fp: Tensor, fn: Tensor, eps: float = 1e-7) -> Tensor:
    return (tp + _if_empty(tp, fp, fn, eps)) / (tp + fp + fn + eps)


@computes("dice", by_channel=True)
def dice_of_counts(tp: Tensor, fp: Tensor, fn: Tensor, eps: float = 1e-7) -> Tensor:
    return (2 * tp + _if_empty(tp, fp, fn, eps)) / (2 * tp + fp + fn + eps)


@computes("tversky", by_channel=True)
def trevsky_of_counts(
    tp: Tensor, fp: Tensor, fn: Tensor, alpha: float, beta: float, eps: float = 1e-7
) -> Tensor:
    """`alpha` weighs the false negatives, `beta` the false positives."""
    return (tp + _if_empty(tp, fp, fn, eps)) / (tp + beta * fp + alpha * fn + eps)


def trevsky_beta(alpha: float, beta: float | None) -> float:
    """`beta`, which defaults to the complement of `alpha`."""
    if beta is None and not 0 < alpha < 1:
        raise UsageError(f"without `beta`, `alpha` must lie between 0 and 1, but is {alpha}")
    return 1 - alpha if beta is None else beta


def require_one_per_class(name: str, values: Sequence[object] | None, classes: int) -> None:
    if values is None or len(values) != classes:
        raise UsageError(f"`{name}` needs an entry for each of {classes} classes, but is {values}")


def region_score(
    outputs: Tensor,
    targets: Tensor,
    metric_fn: Callable[[Tensor, Tensor, Tensor], Tensor],
    class_dim: int = 1,
    threshold: float | None = None,
    mode: str = "per-class",
    weights: Sequence[float] | None = None,
) -> Tensor:
    """`metric_fn(tp, fp, fn)` per channel, of the pooled counts, averaged, or weighted."""
    if mode not in MODES:
        raise UsageError(f"there is no mode `{mode}`", fix=suggest(mode, MODES))
    tp, fp, fn = get_segmentation_statistics(outputs, targets, class_dim, threshold)
    if mode == "micro":
        return metric_fn(tp.sum(), fp.sum(), fn.sum())
    scores = metric_fn(tp, fp, fn)
    if mode == "weighted":
        require_one_per_class("weights", weights, len(scores))
        return (scores * torch.as_tensor(weights, device=scores.device)).sum()
    return scores.mean() if mode == "macro" else scores


def iou(
    outputs: Tensor,
    targets: Tensor,
    class_dim: int = 1,
    threshold: float | None = None,
    mode: str = "per-class",
    weights: Sequence[float] | None = None,
    eps: float = 1e-7,
) -> Tensor:
    formula = partial(iou_of_counts, eps=eps)
    return region_score(outputs, targets, formula, class_dim, threshold, mode, weights)


def dice(
    outputs: Tensor,
    targets: Tensor,
    class_dim: int = 1,
    threshold: float | None = None,
    mode: str = "per-class",
    weights: Sequence[float] | None = None,
    eps: float = 1e-7,
) -> Tensor:
    formula = partial(dice_of_counts, eps=eps)
    return region_score(outputs, targets, formula, class_dim, threshold, mode, weights)


def trevsky(
    outputs: Tensor,
    targets: Tensor,
    alpha: float,
    beta: float | None = None,
    class_dim: int = 1,
    threshold: float | None = None,
    mode: str = "per-class",
    weights: Sequence[float] | None = None,
    eps: float = 1e-7,
) -> Tensor:
    formula = partial(trevsky_of_counts, alpha=alpha, beta=trevsky_beta(alpha, beta), eps=eps)
    return region_score(outputs, targets, formula, class_dim, threshold, mode, weights)


def pooled_areas(
    outputs: Tensor,
    targets: Tensor,
    threshold: float | None,
    activation: str | None,
    dims: tuple[int, ...] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The area that is shared, the area predicted, and the true area."""
    predicted = _binarized(get_activation_fn(activation)(outputs), threshold)
    return (targets * predicted).sum(dims), predicted.sum(dims), targets.sum(dims)


@computes("dice", if_empty=0)
def pooled_dice(
    outputs: Tensor,
    targets: Tensor,
    eps: float = 1e-7,
    threshold: float | None = None,
    activation: str | None = "Sigmoid",
) -> Tensor:
    """Dice of the whole batch; 0 if both masks are empty."""
    shared, predicted, true = pooled_areas(outputs, targets, threshold, activation)
    return 2 * shared / (true + predicted + eps)


@computes("iou", if_empty=0)
def pooled_iou(
    outputs: Tensor,
    targets: Tensor,
    eps: float = 1e-7,
    threshold: float | None = None,
    activation: str | None = "Sigmoid",
) -> Tensor:
    """IoU of the whole batch; 0 if both masks are empty."""
    shared, predicted, true = pooled_areas(outputs, targets, threshold, activation)
    return shared / (true + predicted - shared + eps)


@computes("pooled_fbeta")
def pooled_f1_score(
    outputs: Tensor,
    targets: Tensor,
    beta: float = 1.0,
    eps: float = 1e-7,
    threshold: float | None = None,
    activation: str | None = "Sigmoid",
) -> Tensor:
    """F-beta of the whole batch; 1 if both masks are empty."""
    shared, predicted, true = pooled_areas(outputs, targets, threshold, activation)
    credit = (1 + beta**2) * shared
    return (credit + eps) / (credit + beta**2 * (true - shared) + (predicted - shared) + eps)
