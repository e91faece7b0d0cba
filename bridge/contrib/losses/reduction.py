"""The `reduction` argument."""

from torch import Tensor

from bridge.notices import notify


def reduce(losses: Tensor, reduction: str | None) -> Tensor:
    """The mean or the sum. Any other word leaves the losses as they are."""
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction not in (None, "none"):
        notify(f"reduction={reduction!r} is unknown and, as in Catalyst, reduces nothing.")
    return losses
