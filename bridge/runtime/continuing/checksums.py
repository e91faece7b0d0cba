"""Checksums of tensors, arrays and large collections, to detect changes made in place."""

import pickle
import zlib
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import nn

from bridge.base.fingerprints import SCALARS, is_table, leaf_checksum
from bridge.runtime import internals
from bridge.runtime.continuing import kinds

MAX_DATASET_BYTES = 2**24
"""The most that is kept of one attribute of a dataset. More is likely to be a cache."""

_ROWS_SAMPLED = 1024


def is_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray) or is_table(value)


def checksum(value: Any) -> int:
    """Checksum a tensor, an array or a table. A memory-mapped array is only sampled."""
    if is_table(value):
        columns = value.items() if value.ndim > 1 else [("", value)]
        sums = [
            (str(name), checksum(np.asarray(column)))
            for name, column in [*columns, ("", value.index)]
        ]
        return zlib.crc32(str(sums).encode())
    if isinstance(value, torch.Tensor):
        if nn.parameter.is_lazy(value) or value.is_meta:
            return 0
        return leaf_checksum(value.detach().resolve_conj().resolve_neg())
    if isinstance(value, np.memmap):
        value = value[:: len(value) // _ROWS_SAMPLED + 1]
    if value.dtype.hasobject:
        return deep_checksum(value.tolist())
    return zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)


class _Hasher(pickle.Pickler):
    """Pickle walks plain containers many times faster than Python does. Nothing is ever loaded."""

    def __init__(self, reads_tensors: bool) -> None:
        super().__init__(self, protocol=4)
        self._reads_tensors, self._seen = reads_tensors, set[int]()
        self.checksum = 0

    def write(self, content: bytes) -> None:
        self.checksum = zlib.crc32(content, self.checksum)

    def reducer_override(self, thing: Any) -> Any:
        return NotImplemented if thing is tuple else (tuple, ([self._summary_of(thing)],))

    def _summary_of(self, thing: Any) -> Any:
        kind: type = type(thing)
        if kinds.is_proxy(kind):
            return None
        if isinstance(thing, torch.Tensor) and not self._reads_tensors:
            return id(thing), internals.count_writes(thing)
        if is_array(thing):
            return checksum(thing)
        if isinstance(thing, (*SCALARS, range)):
            return str(thing)
        if isinstance(thing, dict | list | tuple | deque):
            return list(thing.items() if isinstance(thing, dict) else thing)
        if isinstance(thing, kinds.GENERATORS):
            return kinds.generator_state(thing)
        if id(thing) in self._seen or not kinds.is_saved_by_attributes(kind):
            return kind.__name__
        self._seen.add(id(thing))
        return kinds.attributes_of(thing)


def deep_checksum(value: Any, reads_tensors: bool = True) -> int:
    """Checksum everything inside containers and the project's objects."""
    hasher = _Hasher(reads_tensors)
    hasher.fast = True  # no memo, so that object identity does not count
    try:
        hasher.dump(value)
    except (ValueError, RecursionError):  # a container holds itself
        (hasher := _Hasher(reads_tensors)).dump(value)
    return hasher.checksum


def items_checksum(collection: Any) -> int | None:
    """Checksum the items of a large collection, or return None if all are immutable.

    Tensors count by their version counters, since reading each row would take as long as an epoch.
    """
    items = collection.values() if isinstance(collection, dict) else collection
    if set(map(type, items)) <= kinds.PLAIN:
        return None
    return deep_checksum(collection, reads_tensors=False)


def storage_of(tensor: torch.Tensor) -> tuple[torch.device, int] | None:
    """Equal for tensors that are views of one another."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_quantized
    if not is_plain or tensor.layout != torch.strided or tensor.is_nested:
        return None
    address = tensor.untyped_storage().data_ptr()
    return (tensor.device, address) if address else None
