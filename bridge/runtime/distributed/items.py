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
from bridge.runtime.distributed import sync_points

SAMPLE_SIZE = 32
_SECONDS_FOR_AN_ITEM = 120


class Kind(enum.Enum):
    TEXT = enum.auto()
    INDEX = enum.auto()
    """One whole number, such as a label."""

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
    return [Part(_kind_of(it), leaf_checksum(it)) for it in leaves_in(item)]


class _Readings(Dataset[Any]):
    """Reads each item twice from one seed, to tell its random parts from the rest."""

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
    """In a forked worker, so that the dataset's files, caches and generators stay as they are.

    Items that cannot be read there are empty.
    """
    readings: list[list[Item]] = [[[], []] for _ in indices]
    if type(dataset) in (list, tuple, TensorDataset):  # whose items are there already
        readings = [[_parts_of(dataset[it])] * 2 for it in indices]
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
        with contextlib.suppress(Exception):  # training will show a fault with its traceback
            readings = [item for batch in reader for item in batch]
    return readings


def random_parts_in(readings: list[list[Item]]) -> set[int]:
    pairs = (enumerate(zip(*it, strict=False)) for it in readings)
    return {place for pair in pairs for place, (one, other) in pair if one != other}


def without_parts(readings: list[list[Item]], places: set[int]) -> list[Item]:
    return [[it for i, it in enumerate(first) if i not in places] for first, _ in readings]


def read_items(action: str, dataset: Any, indices: Sequence[int]) -> list[Item]:
    """Every rank must ask. Parts that are random on any are left out."""
    readings = read_twice(dataset, indices)
    everyones = sync_points.exchange(action, random_parts_in(readings))
    return without_parts(readings, set().union(*everyones))


def read_rows(action: str, dataset: Any, indices: Sequence[int]) -> list[int]:
    """As `read_items`, with one checksum for each. That of an empty one is 0."""
    items = read_items(action, dataset, indices)
    return [hash(tuple(part.checksum for part in it)) if it else 0 for it in items]


def sample_of(length: int) -> list[int]:
    """The same few indices in every process. A stride might meet only one class."""
    return sorted(random.Random(0).sample(range(length), min(length, SAMPLE_SIZE)))


def sample_on_all_ranks(action: str, dataset: Any) -> list[list[Item]]:
    """Each rank's items at the same few indices."""
    length = min(sync_points.exchange(action, len(dataset)))
    return sync_points.exchange(action, read_items(action, dataset, sample_of(length)))
