"""Cheap marks of bulky values, by which a change in place is noticed."""

import sys
import zlib
from typing import Any

import numpy as np
import torch

BYTES_OF_DATA = 2**24
"""The most that is kept of one attribute of a dataset. More is likely to be a cache."""

_ITEMS_SAMPLED = 1024
_CELLS_SAMPLED = 100_000


def is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def checksum(value: Any, in_full: bool) -> int | None:
    """Of an array or a table; of an even sample of a table, and of an array unless `in_full`."""
    if is_table(value):
        rows = value.iloc[:: value.size // _CELLS_SAMPLED + 1]
        try:
            return zlib.crc32(sys.modules["pandas"].util.hash_pandas_object(rows).to_numpy())
        except (TypeError, ValueError):  # a cell holds a list
            return None
    if type(value) is not np.ndarray:  # a file that is mapped keeps its own changes
        return None
    sample = value if in_full else value.flat[:: value.size // _ITEMS_SAMPLED + 1]
    return zlib.crc32(sample.tobytes())


def memory_of(tensor: torch.Tensor) -> tuple[torch.device, int] | None:
    """Equal for tensors that are views of one another."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_quantized
    if not is_plain or tensor.layout != torch.strided or tensor.is_nested:
        return None
    address = tensor.untyped_storage().data_ptr()
    return (tensor.device, address) if address else None
