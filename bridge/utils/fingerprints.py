"""Checksums of the values in a row or a batch, equal in every process."""

import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch


def checksum(value: Any) -> int:
    return hash(tuple(leaf_checksums(value)))  # Python does not salt the hash of integers


def row_checksums(array: torch.Tensor | np.ndarray) -> list[int]:
    """One for each index of the first axis."""
    if isinstance(array, torch.Tensor):
        data = _bytes_of(array)
        array = data.reshape(len(array), len(data) // max(len(array), 1))
    if array.dtype.hasobject:
        return list(map(checksum, array))
    return [zlib.crc32(array[index : index + 1].tobytes()) for index in range(len(array))]


def _bytes_of(tensor: torch.Tensor) -> Any:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        return np.empty(0, np.uint8)
    flat = tensor.detach().cpu().flatten().contiguous()  # one element may keep any stride
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy()


def leaf_checksums(value: Any) -> Iterator[int]:
    """One for each array, text or number in nested containers. Other objects count for nothing."""
    if isinstance(value, torch.Tensor):
        yield zlib.crc32(_bytes_of(value))
    elif isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            yield from leaf_checksums(value.tolist())
        else:
            yield zlib.crc32(value.tobytes())
    elif isinstance(value, str | bytes | int | float | np.generic | os.PathLike):
        yield zlib.crc32(repr(value).encode())
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from leaf_checksums(value[key])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaf_checksums(item)
