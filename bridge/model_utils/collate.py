"""A collate function for samples of different sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from bridge.errors import UsageError, suggest
from bridge.model_utils.padding import check_stackable, pad_to, stack_batch


def pad_collate(
    batch: Sequence[Any],
    pad_size_divisor: int | Mapping[Any, int] = 1,
    pad_value: float | Mapping[Any, float] = 0,
) -> Any:
    """Collate as torch does, but pad tensors, arrays and lists of numbers by `stack_batch`.

    Either option may be a mapping from a sample's keys, or positions, to that field's value.
    """
    if not len(batch):
        raise UsageError("an empty list of samples cannot be collated")
    return _collate(_as_tensors(batch), pad_size_divisor, pad_value, is_mask=False)


def _collate(column: list[Any], divisor: Any, value: Any, is_mask: bool) -> Any:
    first = column[0]
    if isinstance(first, Mapping):
        return _collate_fields(column, divisor, value)
    if isinstance(first, list | tuple):
        fields = _collate_fields(
            [dict(enumerate(sample)) for sample in column], divisor, value
        ).values()
        return type(first)(*fields) if hasattr(first, "_fields") else list(fields)
    if isinstance(divisor, Mapping) or isinstance(value, Mapping):
        raise UsageError("padding is given by field, for a value that has no fields")
    if isinstance(first, Tensor):
        return _stack(column, divisor, value, is_mask)
    return default_collate(column)


def _collate_fields(samples: list[Any], divisor: Any, value: Any) -> dict[Any, Any]:
    keys = samples[0].keys()
    for sample in samples:
        if sample.keys() != keys:
            raise UsageError(f"samples have different fields: {list(keys)} and {list(sample)}")
    for key in (
        key for option in (divisor, value) if isinstance(option, Mapping) for key in option
    ):
        if key not in keys:
            raise UsageError(f"the samples have no field `{key}` to pad", fix=suggest(key, keys))
    columns = {key: _as_tensors([sample[key] for sample in samples]) for key in keys}
    shapes = {
        key: [getattr(item, "shape", ()) for item in column] for key, column in columns.items()
    }
    planes = [
        [shape[1:] for shape in field_shapes]
        for field_shapes in shapes.values()
        if len(field_shapes[0]) > 2
    ]
    return {
        key: _collate(
            column, _for_field(divisor, key, 1), _for_field(value, key, 0), shapes[key] in planes
        )
        for key, column in columns.items()
    }


def _for_field(option: Any, key: Any, default: int) -> Any:
    return option.get(key, default) if isinstance(option, Mapping) else option


def _as_tensors(column: Sequence[Any]) -> list[Any]:
    if all(isinstance(item, np.ndarray) and item.dtype.kind in "biufc" for item in column):
        # Copied, since torch cannot wrap a flipped view.
        return [torch.as_tensor(array.copy()) for array in column]
    if all(map(_is_list_of_numbers, column)):
        dtype = torch.tensor([number for item in column for number in item] or [0]).dtype
        return [torch.tensor(item, dtype=dtype) for item in column]
    return list(column)


def _is_list_of_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(item, int | float | np.number) for item in value
    )


def _stack(tensors: list[Tensor], divisor: int, value: float, is_mask: bool) -> Tensor:
    """Pad and stack. Sequences and masks have no channels, so their first axis is padded too."""
    check_stackable(tensors)
    if is_mask or tensors[0].ndim < 2:
        return stack_batch([tensor[None] for tensor in tensors], divisor, value).squeeze(1)
    longest = max(map(len, tensors))
    padded = [pad_to(tensor, [longest, *tensor.shape[1:]], value) for tensor in tensors]
    return stack_batch(padded, divisor, value)
