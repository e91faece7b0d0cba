"""Whether the ranks hold the same rows of a dataset, each its own part, or neither."""

import contextlib
import multiprocessing
import random
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset, TensorDataset

from bridge.errors import BridgeError
from bridge.runtime.continuing.marks import is_table
from bridge.runtime.distributed import sync_points
from bridge.runtime.distributed.settings import ONE_SOURCE
from bridge.utils.distributed import all_gather
from bridge.utils.fingerprints import checksum, leaf_checksums, row_checksums
from bridge.utils.loaders import length_of

_ITEMS_SAMPLED = 32
_OVERLAP_ALLOWED = 0.05  # real data has duplicates, and shards are padded to one length
_SECONDS_FOR_AN_ITEM = 120


def is_split_by_rank(name: str, dataset: Any, indices: Any = None) -> bool:
    """False if all ranks have the same rows, True if each has others. Every rank must ask.

    `indices` are those that a sampler picks, in any order.
    """
    action = f"compares the rows of `{name}`"
    if indices is not None:
        dataset = Subset(dataset, sorted(map(int, indices)))
    rows = _rows_from_attributes(dataset)
    if any(sync_points.exchange(action, rows is None)):
        sample = range(0, len(dataset), len(dataset) // _ITEMS_SAMPLED + 1)
        if sync_points.all_agree(action, (len(dataset), _read_rows(action, dataset, sample))):
            return False
        everyones = all_gather(_read_rows(action, dataset, range(len(dataset))))
    elif sync_points.all_agree(action, zlib.crc32(np.array(rows, np.int64).tobytes())):
        return False
    else:
        everyones = all_gather(rows)
        if _differ_in_bookkeeping_only(action, dataset, everyones):
            return False
    if _are_disjoint(everyones):
        return True
    raise BridgeError(
        f"the ranks would train different runs: the dataset of `{name}` has "
        f"{_difference(everyones)}, so validation rows could be trained on",
        fix=ONE_SOURCE,
    )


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
    differing = [index for index, rows in by_index if len(set(rows)) > 1][:_ITEMS_SAMPLED]
    items = _read_rows(action, dataset, differing)
    are_telling = all(items) and len(set(items)) == len(items)
    return sync_points.all_agree(action, items) and are_telling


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
            yield list(map(checksum, value))
    elif isinstance(value, Mapping | tuple) and len(value) < _ITEMS_SAMPLED:
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from _columns(member, length)


def _made_distinct(rows: list[int]) -> list[int]:
    seen: Counter[int] = Counter()
    distinct = []
    for row in rows:
        distinct.append(hash((row, seen[row])))
        seen[row] += 1
    return distinct


# By loading items


class _ItemChecksums(Dataset[Any]):
    """Reads each item twice from one seed, to tell its random parts from the rest."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, index: int) -> list[list[int]]:
        readings = []
        for _ in range(2):
            for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
                seed(0)
            readings.append(list(leaf_checksums(self._dataset[index])))
        return readings


def _read_rows(action: str, dataset: Any, indices: Sequence[int]) -> list[int]:
    """In a forked worker, so that the dataset's files, caches and generators stay as they are.

    Rows that cannot be read there are all 0.
    """
    readings = [[[], []] for _ in indices]  # type: ignore[var-annotated]
    if indices and "fork" in multiprocessing.get_all_start_methods():
        reader = DataLoader(
            _ItemChecksums(dataset),
            batch_size=_ITEMS_SAMPLED,
            sampler=indices,
            collate_fn=list,
            num_workers=1,
            timeout=_SECONDS_FOR_AN_ITEM,
            multiprocessing_context="fork",
            generator=torch.Generator(),
        )
        with contextlib.suppress(Exception):  # training will show a fault with its traceback
            readings = [item for batch in reader for item in batch]
    pairs = (enumerate(zip(*it, strict=False)) for it in readings)
    own = {place for pair in pairs for place, (one, other) in pair if one != other}
    random_parts = set().union(*sync_points.exchange(action, own))
    stable = ([it for i, it in enumerate(first) if i not in random_parts] for first, _ in readings)
    return [hash(tuple(it)) if it else 0 for it in stable]
