"""Finds out whether the ranks hold the same rows of a dataset, disjoint shares, or neither."""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

from bridge.base.distributed import all_gather
from bridge.base.fingerprints import checksum, is_table, row_checksums
from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime.coordination import sync_points
from bridge.runtime.distributed.items import (
    SAMPLE_SIZE,
    Item,
    Kind,
    read_rows,
    sample_on_all_ranks,
)
from bridge.runtime.distributed.settings import ONE_SOURCE
from bridge.utils.loaders import length_of

_OVERLAP_ALLOWED = 0.05  # real data has duplicates, and shares are padded to one length
_NO_VALUES = checksum(())


def is_split_by_rank(name: str, dataset: Any, indices: Any = None) -> bool:
    """Return False if all ranks have the same rows, and True if their rows are disjoint.

    Every rank must call this. `indices` are those that a sampler picks, in any order.
    """
    action = f"compares the rows of `{name}`"
    if indices is not None:
        dataset = Subset(dataset, sorted(map(int, indices)))
    rows = _rows_from_attributes(dataset)
    if any(sync_points.exchange(action, rows is None)):
        lengths_agree = sync_points.all_agree(action, len(dataset))
        if lengths_agree and _are_equal(sample_on_all_ranks(action, dataset)):
            return False
        per_rank = _all_loaded_rows(action, dataset)
    elif sync_points.all_agree(action, zlib.crc32(np.array(rows, np.int64).tobytes())):
        if _loads_the_same_rows(name, action, dataset):
            return False
        per_rank = _all_loaded_rows(action, dataset)
    else:
        per_rank = all_gather(rows)
        if _differ_in_bookkeeping_only(action, dataset, per_rank):
            return False
        if not all(map(_are_mostly_distinct, per_rank)):  # the checksums may cover only the labels
            loaded = _all_loaded_rows(action, dataset)
            per_rank = loaded if all(map(all, loaded)) else per_rank
    if _have_the_same_origin(action, _without_subset(dataset)):
        raise _different_values_error(name)
    if _are_disjoint(per_rank):
        return True
    raise BridgeError(
        f"the ranks would train different runs: the dataset of `{name}` has "
        f"{_difference(per_rank)}, so validation rows could be trained on",
        fix=ONE_SOURCE,
    )


def _all_loaded_rows(action: str, dataset: Any) -> list[list[int]]:
    return all_gather(read_rows(action, dataset, range(len(dataset))))


def _are_mostly_distinct(values: Sequence[Any]) -> bool:
    return len(set(values)) > max(len(values) / 2, 1)


def _are_disjoint(per_rank: list[list[int]]) -> bool:
    """Whether the ranks' rows hardly overlap. Rows that repeat within a rank are ignored."""
    singles = [[row for row, count in Counter(rows).items() if count == 1] for rows in per_rank]
    holders = Counter(row for rows in per_rank for row in set(rows))
    shared = [sum(holders[row] > 1 for row in rows) for rows in singles]
    limits = [max(len(rows) * _OVERLAP_ALLOWED, len(rows) > 4) for rows in singles]
    return all(singles) and all(
        overlap <= limit for overlap, limit in zip(shared, limits, strict=True)
    )


def _difference(per_rank: list[list[int]]) -> str:
    first = per_rank[0]
    rank, other = next((pair for pair in enumerate(per_rank) if pair[1] != first), (0, first))
    if sorted(other) == sorted(first):
        return f"its rows in another order on rank {rank} than on rank 0"
    common = (Counter(first) & Counter(other)).total()
    return f"{len(first)} rows on rank 0 and {len(other)} on rank {rank}, {common} of them the same"


def _differ_in_bookkeeping_only(action: str, dataset: Any, per_rank: list[list[int]]) -> bool:
    """Whether the items are equal, and only a cache or a path to a rank's own folder differs."""
    if len(set(map(len, per_rank))) > 1 or isinstance(dataset, TensorDataset | list | tuple):
        return False
    by_index = enumerate(zip(*per_rank, strict=True))
    differing = [index for index, rows in by_index if len(set(rows)) > 1][:SAMPLE_SIZE]
    items = read_rows(action, dataset, differing)
    are_distinct = all(items) and len(set(items)) == len(items)
    return sync_points.all_agree(action, items) and are_distinct


# The same rows with different values, as from a label map or a vocabulary made from a set


def _different_values_error(name: str) -> BridgeError:
    return BridgeError(
        f"the ranks would train different runs: the dataset of `{name}` gives the same rows other "
        "values on each rank, as it does if labels or tokens are numbered in the order of a set",
        fix=ONE_SOURCE,
    )


def _are_equal(samples: list[list[Item]], ignoring: Kind | None = None) -> bool:
    """Whether the ranks' samples are equal. A rank that could load nothing is ignored."""
    kept = [
        [[part for part in item if part.kind != ignoring] for item in sample] for sample in samples
    ]
    loaded = [sample for sample in kept if any(sample)]
    return all(sample == loaded[0] for sample in loaded)


def _loads_the_same_rows(name: str, action: str, dataset: Any) -> bool:
    """Whether datasets that list the same rows also load them, and not from a source per rank."""
    if type(_without_subset(dataset)) is TensorDataset:
        return True
    samples = sample_on_all_ranks(action, dataset)
    if _are_equal(samples, ignoring=Kind.TEXT):  # a path may lead into a rank's own folder
        return True
    settings = _settings_that_differ(action, _without_subset(dataset))
    if rank_settings := [key for key in settings if "rank" in key or "seed" in key]:
        if _are_equal(samples, ignoring=Kind.VALUES):
            setting = rank_settings[0]
            notify(f"the dataset of `{name}` is taken to augment the same rows by its `{setting}`")
            return True
    elif not any(isinstance(value, str) for value in settings.values()):
        raise _different_values_error(name)
    return False


def _settings_that_differ(action: str, dataset: Any) -> dict[str, int | str]:
    held = getattr(dataset, "__dict__", {})
    own: dict[str, int | str] = {
        key: int(value) for key, value in held.items() if isinstance(value, int)
    }
    own |= {key: str(value) for key, value in held.items() if isinstance(value, str | os.PathLike)}
    first, *others = sync_points.exchange(action, own)
    return {
        key: value
        for key, value in first.items()
        if any(other.get(key) != value for other in others)
    }


def _have_the_same_origin(action: str, dataset: Any) -> bool:
    """Whether items differ among the ranks, though an input or a text shows them to be the same."""
    if not sync_points.all_agree(action, len(dataset)):
        return False
    samples = sample_on_all_ranks(action, dataset)
    if _are_equal(samples):
        return False
    shared = set.intersection(*(set(zip(*sample, strict=False)) for sample in samples))
    distinctive = {parts[0].kind for parts in shared if _are_mostly_distinct(parts)}
    if Kind.VALUES in distinctive:
        return True
    per_rank = sync_points.exchange(action, set(_text_columns(dataset)))
    # Each rank may read the same file names from a folder of its own.
    has_own_source = bool(_settings_that_differ(action, dataset))
    return (Kind.TEXT in distinctive or bool(set.intersection(*per_rank))) and not has_own_source


def _text_columns(dataset: Any) -> Iterator[int]:
    for value in getattr(dataset, "__dict__", {}).values():
        is_column = isinstance(value, list | tuple) and len(value) == len(dataset)
        if (
            is_column
            and all(isinstance(cell, str) for cell in value)
            and _are_mostly_distinct(value)
        ):
            yield checksum(value)


def _without_subset(dataset: Any) -> Any:
    return _without_subset(dataset.dataset) if type(dataset) is Subset else dataset


# Comparing rows without loading any item


def _rows_from_attributes(dataset: Any) -> list[int] | None:
    """Return a checksum per row, from the dataset's attributes that have an entry per row."""
    if isinstance(dataset, Subset):
        whole = _rows_from_attributes(dataset.dataset)
        whole = list(range(len(dataset.dataset))) if whole is None else _made_distinct(whole)  # type: ignore[arg-type]
        return [whole[int(index)] for index in dataset.indices]
    if isinstance(dataset, ConcatDataset):
        parts = [_rows_from_attributes(member) for member in dataset.datasets]
        return None if None in parts else [row for part in parts for row in part or ()]
    columns = list(_columns(dataset if isinstance(dataset, list | tuple) else None, len(dataset)))
    for value in getattr(dataset, "__dict__", {}).values():
        columns += _columns(value, len(dataset))
    # A column of opaque objects has no values to compare.
    columns = [column for column in columns if any(row != _NO_VALUES for row in column)]
    return [hash(row) for row in zip(*columns, strict=True)] if columns else None


def _columns(value: Any, length: int) -> Iterator[Sequence[int]]:
    # A memory-mapped file is not read.
    is_array = type(value) in (Tensor, np.ndarray) and value.ndim > 0
    if isinstance(value, Dataset):
        if length_of(value) == length and (rows := _rows_from_attributes(value)) is not None:
            yield rows
    elif (is_array or is_table(value)) and len(value) == length:
        yield row_checksums(value if is_array else value.to_numpy())
    elif isinstance(value, list | tuple | range) and len(value) == length:
        if not any(cell is None for cell in value):  # with a None, it is a cache
            yield [checksum(cell, depth=0) for cell in value]  # objects may all hold one big table
    elif isinstance(value, Mapping | tuple) and len(value) < SAMPLE_SIZE:
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from _columns(member, length)


def _made_distinct(rows: list[int]) -> list[int]:
    seen: Counter[int] = Counter()
    distinct = []
    for row in rows:
        distinct.append(hash((row, seen[row])))
        seen[row] += 1
    return distinct
