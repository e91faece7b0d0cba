"""Checksums of the values in a row or a batch, equal in every process."""

import datetime
import enum
import numbers
import os
import sys
import zlib
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import torch

SCALARS = (str, bytes, numbers.Number, np.generic, os.PathLike, enum.Enum, datetime.date)
_NO_RECORDS = (ModuleType, torch.utils.data.Dataset)


def checksum(value: Any, depth: int = 2) -> int:
    """Return a checksum of the leaves in a value. `depth` is as for `leaves_in`."""
    leaves = leaves_in(value, depth)
    return hash(tuple(map(leaf_checksum, leaves)))  # Python does not salt the hash of integers


def is_table(value: Any) -> bool:
    """Whether a value is a pandas DataFrame or Series. Does not import pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def row_checksums(array: torch.Tensor | np.ndarray) -> list[int]:
    """Return a checksum for each index of the first axis."""
    if isinstance(array, torch.Tensor):
        data = _bytes_of(array)
        return list(map(zlib.crc32, data.reshape(len(array), len(data) // max(len(array), 1))))
    if array.dtype.hasobject:
        return [checksum(row, depth=0) for row in array]
    return [zlib.crc32(array[index : index + 1].tobytes()) for index in range(len(array))]


def _bytes_of(tensor: torch.Tensor) -> Any:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        return np.empty(0, np.uint8)
    flat = tensor.detach().cpu().flatten().contiguous()  # one element may keep any stride
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy()


def leaf_checksum(leaf: Any) -> int:
    if isinstance(leaf, torch.Tensor):
        return zlib.crc32(_bytes_of(leaf))
    return zlib.crc32(leaf.tobytes() if isinstance(leaf, np.ndarray) else repr(leaf).encode())


def leaves_in(value: Any, depth: int = 2) -> Iterator[Any]:
    """Yield the arrays, strings and numbers in containers, and in objects up to `depth` deep."""
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        yield from leaves_in(value.tolist(), depth)
    elif isinstance(value, (torch.Tensor, np.ndarray, *SCALARS)):
        yield value
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from leaves_in(value[key], depth)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves_in(item, depth)
    elif depth and not (callable(value) or isinstance(value, _NO_RECORDS)):
        yield from leaves_in(_fields_of(value), depth - 1)


def _fields_of(record: Any) -> Any:
    if hasattr(type(record), "to_numpy"):  # a row of a table
        return record.to_numpy()
    slots = (name for base in type(record).__mro__ for name in vars(base).get("__slots__", ()))
    fields = {name: getattr(record, name, None) for name in slots if not name.startswith("__")}
    return {**fields, **getattr(record, "__dict__", {})}
