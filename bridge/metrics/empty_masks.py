"""The pooled Dice and IoU of 2020, which give credit for masks that are rightly empty.

They are written out for the reasons given in `overlap`.
"""

from collections.abc import Sequence

from torch import Tensor

from bridge.errors import UsageError
from bridge.metrics.formulas import computes
from bridge.metrics.overlap import pooled_areas
from bridge.notices import notify


@computes("dice")
def dice_or_one(
    outputs: Tensor,
    targets: Tensor,
    eps: float = 1e-7,
    threshold: float | None = None,
    activation: str | None = "Sigmoid",
) -> Tensor:
    """Dice of the whole batch; 1 if both masks are empty."""
    shared, predicted, true = pooled_areas(outputs, targets, threshold, activation)
    both = true + predicted
    return (2 * shared + eps * (both == 0)) / (both + eps)


@computes("dice", if_empty=2)
def dice_or_two(
    outputs: Tensor,
    targets: Tensor,
    eps: float = 1e-7,
    threshold: float | None = None,
    activation: str | None = "Sigmoid",
) -> Tensor:
    """Dice of the whole batch; 2 if both masks are empty, as from 20.01.1 to 20.03.3."""
    shared, predicted, true = pooled_areas(outputs, targets, threshold, activation)
    both = true + predicted
    if both == 0:
        notify("as in this release of Catalyst, Dice is 2 for a batch that is rightly empty")
    return 2 * (shared + eps * (both == 0)) / (both + eps)


@computes("iou")
def iou_or_one(
    outputs: Tensor,
    targets: Tensor,
    classes: Sequence[object] | None = None,
    eps: float = 1e-7,
    threshold: float | None = None,
    activation: str | None = "Sigmoid",
) -> Tensor:
    """IoU of the whole batch, or given any `classes` of each channel; 1 if both masks are empty."""
    if classes is not None and targets.ndim != 4:
        raise UsageError(f"IoU by class needs images in 4 dimensions, not {tuple(targets.shape)}")
    dims = None if classes is None else (0, 2, 3)
    shared, predicted, true = pooled_areas(outputs, targets, threshold, activation, dims)
    both = true + predicted
    return (shared + eps * (both == 0)) / (both - shared + eps)
