"""Checksums of a dataset's items, loaded without changing the dataset."""

import contextlib
import enum
import multiprocessing
import os
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

from bridge.base.fingerprints import leaf_checksum, leaves_in
from bridge.runtime.coordination import sync_points

SAMPLE_SIZE = 32
_SECONDS_FOR_AN_ITEM = 120


class Kind(enum.Enum):
    TEXT = enum.auto()
    INDEX = enum.auto()
    """A single integer, such as a label."""

    VALUES = enum.auto()


class Part(NamedTuple):
    kind: Kind
    checksum: int


Item = list[Part]


def _kind_of(leaf: Any) -> Kind:
    if isinstance(leaf, str | os.PathLike):
        return Kind.TEXT
    if isinstance(leaf, torch.Tensor):
        is_index = leaf.numel() == 1 and not leaf.is_floating_point()
    else:
        is_index = np.size(leaf) == 1 and np.asarray(leaf).dtype.kind in "iub"
    return Kind.INDEX if is_index else Kind.VALUES


def _parts_of(item: Any) -> Item:
    return [Part(_kind_of(leaf), leaf_checksum(leaf)) for leaf in leaves_in(item)]


class _Readings(Dataset[Any]):
    """Reads each item twice from one seed, to find the parts that are random nonetheless."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, index: int) -> list[Item]:
        readings = []
        for _ in range(2):
            for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
                seed(0)
            readings.append(_parts_of(self._dataset[index]))
        return readings


def read_twice(dataset: Any, indices: Sequence[int]) -> list[list[Item]]:
    """Read items in a forked worker, which leaves the dataset's files, caches and RNGs unchanged.

    Items that cannot be read there are empty.
    """
    readings: list[list[Item]] = [[[], []] for _ in indices]
    if type(dataset) in (list, tuple, TensorDataset):  # their items are in memory already
        readings = [[_parts_of(dataset[index])] * 2 for index in indices]
    elif indices and "fork" in multiprocessing.get_all_start_methods():
        reader = DataLoader(
            _Readings(dataset),
            batch_size=SAMPLE_SIZE,
            sampler=indices,
            collate_fn=list,
            num_workers=1,
            timeout=_SECONDS_FOR_AN_ITEM,
            multiprocessing_context="fork",
            generator=torch.Generator(),
        )
        with contextlib.suppress(Exception):  # training will raise the error with its traceback
            readings = [item for batch in reader for item in batch]
    return readings


def random_parts_in(readings: list[list[Item]]) -> set[int]:
    pairs = (enumerate(zip(*reading, strict=False)) for reading in readings)
    return {place for pair in pairs for place, (one, other) in pair if one != other}


def without_parts(readings: list[list[Item]], places: set[int]) -> list[Item]:
    return [[part for i, part in enumerate(first) if i not in places] for first, _ in readings]


def read_items(action: str, dataset: Any, indices: Sequence[int]) -> list[Item]:
    """Read items, without the parts that are random on any rank. Every rank must call this."""
    readings = read_twice(dataset, indices)
    per_rank = sync_points.exchange(action, random_parts_in(readings))
    return without_parts(readings, set().union(*per_rank))


def read_rows(action: str, dataset: Any, indices: Sequence[int]) -> list[int]:
    """Return one checksum for each item of `read_items`, or 0 for an empty item."""
    items = read_items(action, dataset, indices)
    return [hash(tuple(part.checksum for part in item)) if item else 0 for item in items]


def sample_of(length: int) -> list[int]:
    """Return a few indices, the same in every process. A fixed stride might hit only one class."""
    return sorted(random.Random(0).sample(range(length), min(length, SAMPLE_SIZE)))


def sample_on_all_ranks(action: str, dataset: Any) -> list[list[Item]]:
    """Return each rank's items at the same few indices."""
    length = min(sync_points.exchange(action, len(dataset)))
    return sync_points.exchange(action, read_items(action, dataset, sample_of(length)))
