"""Whether the ranks hold the same rows of a dataset, each its own part, or neither."""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

from bridge.base.distributed import all_gather
from bridge.base.fingerprints import checksum, row_checksums
from bridge.base.tables import is_table
from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime.distributed import sync_points
from bridge.runtime.distributed.items import (
    SAMPLE_SIZE,
    Item,
    Kind,
    read_rows,
    sample_on_all_ranks,
)
from bridge.runtime.distributed.settings import ONE_SOURCE
from bridge.utils.loaders import length_of

_OVERLAP_ALLOWED = 0.05  # real data has duplicates, and shards are padded to one length
_NO_VALUES = checksum(())


def is_split_by_rank(name: str, dataset: Any, indices: Any = None) -> bool:
    """False if all ranks have the same rows, True if each has others. Every rank must ask.

    `indices` are those that a sampler picks, in any order.
    """
    action = f"compares the rows of `{name}`"
    if indices is not None:
        dataset = Subset(dataset, sorted(map(int, indices)))
    rows = _rows_from_attributes(dataset)
    if any(sync_points.exchange(action, rows is None)):
        lengths_agree = sync_points.all_agree(action, len(dataset))
        if lengths_agree and _are_equal(sample_on_all_ranks(action, dataset)):
            return False
        everyones = _all_loaded_rows(action, dataset)
    elif sync_points.all_agree(action, zlib.crc32(np.array(rows, np.int64).tobytes())):
        if _loads_the_same_rows(name, action, dataset):
            return False
        everyones = _all_loaded_rows(action, dataset)
    else:
        everyones = all_gather(rows)
        if _differ_in_bookkeeping_only(action, dataset, everyones):
            return False
        if not all(map(_tell_rows_apart, everyones)):  # they may be only the labels
            loaded = _all_loaded_rows(action, dataset)
            everyones = loaded if all(map(all, loaded)) else everyones
    if _have_the_same_origin(action, _whole_of(dataset)):
        raise _other_values(name)
    if _are_disjoint(everyones):
        return True
    raise BridgeError(
        f"the ranks would train different runs: the dataset of `{name}` has "
        f"{_difference(everyones)}, so validation rows could be trained on",
        fix=ONE_SOURCE,
    )


def _all_loaded_rows(action: str, dataset: Any) -> list[list[int]]:
    return all_gather(read_rows(action, dataset, range(len(dataset))))


def _tell_rows_apart(values: Sequence[Any]) -> bool:
    return len(set(values)) > max(len(values) / 2, 1)


def _are_disjoint(everyones: list[list[int]]) -> bool:
    """Rows that repeat within a rank say nothing, since their like is everywhere."""
    singles = [[row for row, count in Counter(it).items() if count == 1] for it in everyones]
    holders = Counter(row for rows in everyones for row in set(rows))
    shared = [sum(holders[row] > 1 for row in rows) for rows in singles]
    limits = [max(len(rows) * _OVERLAP_ALLOWED, len(rows) > 4) for rows in singles]
    return all(singles) and all(it <= limit for it, limit in zip(shared, limits, strict=True))


def _difference(everyones: list[list[int]]) -> str:
    first = everyones[0]
    rank, other = next((it for it in enumerate(everyones) if it[1] != first), (0, first))
    if sorted(other) == sorted(first):
        return f"its rows in another order on rank {rank} than on rank 0"
    common = (Counter(first) & Counter(other)).total()
    return f"{len(first)} rows on rank 0 and {len(other)} on rank {rank}, {common} of them the same"


def _differ_in_bookkeeping_only(action: str, dataset: Any, everyones: list[list[int]]) -> bool:
    """A cache, or paths into each rank's own scratch folder, differ though the items do not."""
    if len(set(map(len, everyones))) > 1 or isinstance(dataset, TensorDataset | list | tuple):
        return False
    by_index = enumerate(zip(*everyones, strict=True))
    differing = [index for index, rows in by_index if len(set(rows)) > 1][:SAMPLE_SIZE]
    items = read_rows(action, dataset, differing)
    are_telling = all(items) and len(set(items)) == len(items)
    return sync_points.all_agree(action, items) and are_telling


# The same rows with other values, as from a label map or a vocabulary that was made from a set


def _other_values(name: str) -> BridgeError:
    return BridgeError(
        f"the ranks would train different runs: the dataset of `{name}` gives the same rows other "
        "values on each rank, as it does if labels or tokens are numbered in the order of a set",
        fix=ONE_SOURCE,
    )


def _are_equal(samples: list[list[Item]], but_for: Kind | None = None) -> bool:
    """A rank that could load nothing has no say."""
    kept = [[[part for part in item if part.kind != but_for] for item in it] for it in samples]
    loaded = [it for it in kept if any(it)]
    return all(it == loaded[0] for it in loaded)


def _loads_the_same_rows(name: str, action: str, dataset: Any) -> bool:
    """For datasets that list the same rows. False if each reads them from a place of its own."""
    if type(_whole_of(dataset)) is TensorDataset:
        return True
    samples = sample_on_all_ranks(action, dataset)
    if _are_equal(samples, but_for=Kind.TEXT):  # a path may lead into a rank's own folder
        return True
    settings = _settings_that_differ(action, _whole_of(dataset))
    if told := [key for key in settings if "rank" in key or "seed" in key]:
        if _are_equal(samples, but_for=Kind.VALUES):
            notify(f"the dataset of `{name}` is taken to augment the same rows by its `{told[0]}`")
            return True
    elif not any(isinstance(it, str) for it in settings.values()):
        raise _other_values(name)
    return False


def _settings_that_differ(action: str, dataset: Any) -> dict[str, int | str]:
    held = getattr(dataset, "__dict__", {})
    own: dict[str, int | str] = {key: int(it) for key, it in held.items() if isinstance(it, int)}
    own |= {key: str(it) for key, it in held.items() if isinstance(it, str | os.PathLike)}
    first, *others = sync_points.exchange(action, own)
    return {key: it for key, it in first.items() if any(each.get(key) != it for each in others)}


def _have_the_same_origin(action: str, dataset: Any) -> bool:
    """Whether items differ among the ranks, though an input or a text says that they are one."""
    if not sync_points.all_agree(action, len(dataset)):
        return False
    samples = sample_on_all_ranks(action, dataset)
    if _are_equal(samples):
        return False
    shared = set.intersection(*(set(zip(*it, strict=False)) for it in samples))
    telling = {parts[0].kind for parts in shared if _tell_rows_apart(parts)}
    if Kind.VALUES in telling:
        return True
    everyones = sync_points.exchange(action, set(_text_columns(dataset)))
    has_own_place = bool(_settings_that_differ(action, dataset))  # where the same names lie
    return (Kind.TEXT in telling or bool(set.intersection(*everyones))) and not has_own_place


def _text_columns(dataset: Any) -> Iterator[int]:
    for value in getattr(dataset, "__dict__", {}).values():
        is_column = isinstance(value, list | tuple) and len(value) == len(dataset)
        if is_column and all(isinstance(it, str) for it in value) and _tell_rows_apart(value):
            yield checksum(value)


def _whole_of(dataset: Any) -> Any:
    return _whole_of(dataset.dataset) if type(dataset) is Subset else dataset


# Without loading any item


def _rows_from_attributes(dataset: Any) -> list[int] | None:
    """A checksum for each row, from whatever the dataset holds one of for each."""
    if isinstance(dataset, Subset):
        whole = _rows_from_attributes(dataset.dataset)
        whole = list(range(len(dataset.dataset))) if whole is None else _made_distinct(whole)  # type: ignore[arg-type]
        return [whole[int(index)] for index in dataset.indices]
    if isinstance(dataset, ConcatDataset):
        parts = [_rows_from_attributes(it) for it in dataset.datasets]
        return None if None in parts else [row for part in parts for row in part or ()]
    columns = list(_columns(dataset if isinstance(dataset, list | tuple) else None, len(dataset)))
    for value in getattr(dataset, "__dict__", {}).values():
        columns += _columns(value, len(dataset))
    columns = [it for it in columns if any(row != _NO_VALUES for row in it)]  # not of objects
    return [hash(row) for row in zip(*columns, strict=True)] if columns else None


def _columns(value: Any, length: int) -> Iterator[Sequence[int]]:
    is_array = type(value) in (Tensor, np.ndarray) and value.ndim > 0  # a mapped file is not read
    if isinstance(value, Dataset):
        if length_of(value) == length and (rows := _rows_from_attributes(value)) is not None:
            yield rows
    elif (is_array or is_table(value)) and len(value) == length:
        yield row_checksums(value if is_array else value.to_numpy())
    elif isinstance(value, list | tuple | range) and len(value) == length:
        if not any(it is None for it in value):  # or it is a cache
            yield [checksum(it, depth=0) for it in value]  # objects may all hold one big table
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
