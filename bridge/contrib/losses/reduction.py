"""The `reduction` argument."""

from torch import Tensor

from bridge.contrib.checks import check_choice


def reduce(losses: Tensor, reduction: str | None) -> Tensor:
    """Return the mean, the sum, or the losses as they are."""
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    check_choice("reduction", reduction or "none", ("mean", "sum", "none"))
    return losses
