"""Tensors of different sizes as one batch."""

from collections.abc import Sequence
from numbers import Integral

import torch
from torch import Tensor
from torch.nn import functional as F

from bridge.errors import UsageError


def stack_batch(
    tensor_list: Sequence[Tensor], pad_size_divisor: int = 1, pad_value: float = 0
) -> Tensor:
    """Stack tensors, padding every dimension but the first at its end.

    Each grows to the largest size in the list, rounded up to a multiple of `pad_size_divisor`.
    """
    check_stackable(tensor_list)
    if len(firsts := {tensor.shape[0] for tensor in tensor_list if tensor.ndim}) > 1:
        raise UsageError(
            f"the tensors' first dimension is not padded, and has the sizes {sorted(firsts)}",
            fix="give each a leading dimension by `tensor[None]`, or use `pad_collate`",
        )
    if not isinstance(pad_size_divisor, Integral) or pad_size_divisor < 1:
        raise UsageError(f"`pad_size_divisor` must be a positive integer, not {pad_size_divisor!r}")
    largest = [
        max(sizes) for sizes in zip(*(tensor.shape[1:] for tensor in tensor_list), strict=True)
    ]
    rounded = [size + -size % pad_size_divisor for size in largest]
    return torch.stack(
        [pad_to(tensor, [*tensor.shape[:1], *rounded], pad_value) for tensor in tensor_list]
    )


def check_stackable(tensors: Sequence[Tensor]) -> None:
    if not isinstance(tensors, list | tuple):
        raise UsageError(f"a batch is stacked from a list of tensors, not {type(tensors).__name__}")
    if not tensors:
        raise UsageError("an empty list of tensors cannot be stacked")
    for index, item in enumerate(tensors):
        if not isinstance(item, Tensor):
            raise UsageError(f"item {index} must be a tensor, not {type(item).__name__}")
    if len(ranks := {tensor.ndim for tensor in tensors}) > 1:
        raise UsageError(
            f"the tensors must have the same number of dimensions, but have ranks {sorted(ranks)}"
        )


def pad_to(tensor: Tensor, shape: Sequence[int], value: float) -> Tensor:
    missing = [wanted - size for wanted, size in zip(shape, tensor.shape, strict=True)]
    margins = [side for count in reversed(missing) for side in (0, count)]
    return F.pad(tensor, margins, value=value) if any(missing) else tensor
