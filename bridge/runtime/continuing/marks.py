"""Checksums of bulky values, by which a change in place is noticed."""

import sys
import zlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from bridge.runtime import internals
from bridge.runtime.continuing import kinds
from bridge.utils.fingerprints import checksum as checksum_of_leaves

BYTES_OF_DATA = 2**24
"""The most that is kept of one attribute of a dataset. More is likely to be a cache."""

_ROWS_SAMPLED = 1024


def is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def is_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray) or is_table(value)


def checksum(value: Any) -> int:
    """Of a tensor, an array or a table; of a file that is mapped, from an even sample."""
    if is_table(value):
        try:
            rows = sys.modules["pandas"].util.hash_pandas_object(value).to_numpy()
        except (TypeError, ValueError):  # a cell holds a list
            rows = value.to_numpy()
        return checksum_of_leaves([rows, list(map(str, getattr(value, "columns", ())))])
    if isinstance(value, torch.Tensor):
        if nn.parameter.is_lazy(value) or value.is_meta:
            return 0
        return checksum_of_leaves(value.detach().resolve_conj().resolve_neg())
    if isinstance(value, np.memmap):
        value = value[:: len(value) // _ROWS_SAMPLED + 1]
    if value.dtype.hasobject:
        return checksum_of_leaves(value)
    return zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)


def leaves(value: Any) -> Iterator[Any]:
    """The numbers, texts and arrays inside containers and the project's objects."""
    waiting, seen = [value], set()
    while waiting:
        kind = type(item := waiting.pop())
        if kind in kinds.PLAIN:
            yield item
        elif not kinds.is_proxy(kind) and id(item) not in seen:
            if isinstance(item, np.generic | set | frozenset) or is_array(item):
                yield item
            elif isinstance(item, tuple):
                waiting += item
            else:
                seen.add(id(item))
                waiting += _members_of(item)


def _members_of(item: Any) -> list[Any]:
    if isinstance(item, dict):
        return [*item, *item.values()]
    if isinstance(item, list | deque):
        return list(item)
    if isinstance(item, kinds.GENERATORS):
        return [kinds.generator_state(item)]
    return (
        list(kinds.attributes_of(item).values()) if kinds.is_open(type(item)) else [str(type(item))]
    )


def inner_mark(collection: Any) -> int | None:
    """Of the items of a collection that is too long to survey. None if none of them can change."""
    items = collection.values() if isinstance(collection, dict) else collection
    if set(map(type, items)) <= kinds.PLAIN:
        return None
    return hash(tuple(map(_mark_of, leaves(collection))))


def _mark_of(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):  # reading each row of a dataset would cost an epoch's time
        return id(leaf), internals.count_writes(leaf)
    if isinstance(leaf, set):
        return frozenset(leaf)
    return checksum(leaf) if is_array(leaf) else repr(leaf)  # -1 and -2 have one hash


def memory_of(tensor: torch.Tensor) -> tuple[torch.device, int] | None:
    """Equal for tensors that are views of one another."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_quantized
    if not is_plain or tensor.layout != torch.strided or tensor.is_nested:
        return None
    address = tensor.untyped_storage().data_ptr()
    return (tensor.device, address) if address else None
