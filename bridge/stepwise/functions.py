"""Ready-made `grad_fn` and `val_fn` arguments of a pipeline, and their parts."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from bridge.errors import UsageError
from bridge.notices import notify

Batch = tuple[Sequence[Any], Sequence[Any]]
"""The arguments of the forward pass, and those of the loss."""


def _curried(function: Callable[..., Any]) -> Callable[..., Any]:
    """Given only some of its arguments, the function returns one that takes the rest."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(signature.bind_partial(*args, **kwargs).arguments) < len(signature.parameters):
            return functools.partial(call, *args, **kwargs)
        return function(*args, **kwargs)

    return call


def get_basic_grad_fn(
    net: nn.Module, clip_grad: float, max_grad: float | None = 1e2
) -> Callable[[], dict[str, float]]:
    """A function that clips gradients by norm and reports the norm before, up to `max_grad`."""

    def clip() -> dict[str, float]:
        trained = [parameter for parameter in net.parameters() if parameter.requires_grad]
        norm = nn.utils.clip_grad_norm_(trained, clip_grad).item()
        if max_grad is not None and norm >= max_grad:
            notify(f"exploding gradients: their norm is {norm:.2f}, and max_grad is {max_grad}")
            norm = max_grad
        return {"grad_norm": norm}

    return clip


@_curried
def compute_loss(
    net: Callable[..., Any],
    criterion: Callable[..., Tensor],
    forward_args: Sequence[Any],
    loss_args: Sequence[Any],
) -> Tensor:
    """The criterion gets the output as one argument, even if it is a tuple."""
    return criterion(net(*forward_args), *loss_args)


@_curried
def val_step(
    loss_step: Callable[..., Tensor], forward_args: Sequence[Any], loss_args: Sequence[Any]
) -> tuple[int, float]:
    """The count and the sum of one batch's losses."""
    losses = loss_step(forward_args, loss_args)
    return losses.numel(), losses.sum().item()


@_curried
def basic_validate(
    net: nn.Module, criterion: Callable[..., Tensor], val_batches: Iterable[Batch]
) -> dict[str, float]:
    """The mean over all the criterion's elements. The net is left in eval mode."""
    net.eval()
    step = val_step(compute_loss(net, criterion))
    with torch.no_grad():
        results = [step(*batch) for batch in val_batches]
    count = sum(count for count, _ in results)
    if not count:
        raise UsageError(
            "validation gave no loss to average",
            fix="make the validation batcher yield its batches anew on every call",
        )
    return {"loss": sum(total for _, total in results) / count}
