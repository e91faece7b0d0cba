"""Splits a loader into one share per rank: batches go round-robin, in rank 0's order."""

import copy
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor
from torch import distributed as dist
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    SequentialSampler,
    SubsetRandomSampler,
)

from bridge.base.distributed import all_gather
from bridge.base.fingerprints import checksum
from bridge.base.introspection import is_built_in
from bridge.data.loaders import DeviceLoader, ILoaderWrapper
from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.coordination import random_state, sync_points
from bridge.runtime.distributed import datasets
from bridge.runtime.distributed.padding import PaddedLoader, padded
from bridge.utils.loaders import length_of

_FEWEST_ROWS = 2  # batch normalisation cannot train on one


@dataclass(frozen=True)
class BatchAssigner:
    """Assigns batches to this rank. With `splits_batches`, the batch size is global."""

    rank: int
    ranks: int
    trains: bool
    splits_batches: bool = False

    def assign(self, batches: list[Any]) -> tuple[Any, float] | None:
        """Return this rank's batch of one round, and its weight in the gradient.

        No validation sample is repeated. Training needs a batch on every rank, so a short round
        repeats one, which then has no weight.
        """
        if self.rank < len(batches):
            return batches[self.rank], 1 / len(batches)
        return (batches[self.rank % len(batches)], 0.0) if self.trains else None

    def split(self, rows: list[Any]) -> tuple[list[Any], float]:
        """Return this rank's rows, and the weight that gives the gradient of all the rows."""
        if len(rows) < _FEWEST_ROWS * self.ranks:
            return rows, 1 / self.ranks
        start, stop = (len(rows) * rank // self.ranks for rank in (self.rank, self.rank + 1))
        return rows[start:stop], (stop - start) / len(rows)


class ShareBatchSampler:
    """Replaces a loader's batch sampler, of any kind, and yields this rank's batches."""

    def __init__(self, source: Any, assigner: BatchAssigner, weights: deque[float]) -> None:
        self._source, self._assigner, self._weights = source, assigner, weights
        self._splits = assigner.trains and assigner.splits_batches
        # Only a plain sampler's batches can be regrouped; others may be made of pairs or classes.
        self._regroups = assigner.trains and type(source) is BatchSampler
        self._per_round = 1 if self._splits else assigner.ranks
        self._drops = self._regroups and source.drop_last
        size = getattr(source, "batch_size", None)
        self.batch_size = size and math.ceil(size / assigner.ranks) if self._splits else size

    def __len__(self) -> int:
        rounds, rest = divmod(len(self._source), self._per_round)
        has_more = not self._drops if self._assigner.trains else self._assigner.rank < rest
        return rounds + (rest > 0 and has_more)

    def __iter__(self) -> Iterator[Any]:
        drawn = [list(self._source) if self._assigner.rank == 0 else None]
        sync_points.exchange("starts to read a loader")
        dist.broadcast_object_list(drawn)
        self._weights.clear()
        for batches in _rounds(iter(drawn[0] or ()), self._per_round):
            if self._drops and len(batches) < self._per_round:
                return
            if assigned := self._part_of(batches):
                self._weights.append(assigned[1])
                yield assigned[0]

    def _part_of(self, batches: list[Any]) -> tuple[Any, float] | None:
        if self._splits or (self._regroups and self._is_short(batches)):
            return self._assigner.split([row for batch in batches for row in batch])
        return self._assigner.assign(batches)

    def _is_short(self, batches: list[Any]) -> bool:
        return sum(map(len, batches)) < self._per_round * self._source.batch_size


class SkippingLoader(ILoaderWrapper):
    """The share of a loader without indices: every rank reads all batches, and keeps its own.

    All read under one random state. If the first batches still differ, the loader is split already.
    """

    def __init__(
        self, name: str, loader: Any, assigner: BatchAssigner, weights: deque[float]
    ) -> None:
        super().__init__(loader)
        self._name, self._assigner, self._weights = name, assigner, weights
        self._is_own_share = False if isinstance(loader, list | tuple) else None

    def __len__(self) -> int:
        rounds, rest = divmod(len(self.origin), 1 if self._is_own_share else self._assigner.ranks)
        return rounds + (rest > (0 if self._assigner.trains else self._assigner.rank))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._weights.clear()
        action = f"starts to read `{self._name}`"
        states = sync_points.exchange(action, random_state.capture())[0]
        batches = _drawn_from(states, self.origin)
        first = list(itertools.islice(batches, 1))
        if self._is_own_share is None:
            self._is_own_share = not sync_points.all_agree(action, checksum(first))
            if self._is_own_share:
                notify_of_own_share(self._name)
        if self._is_own_share:
            own = itertools.chain(first, batches)
            trains = self._assigner.trains
            yield from padded(self._name, own, self.origin, self._weights) if trains else own
            return
        for one_round in _rounds(itertools.chain(first, batches), self._assigner.ranks):
            if assigned := self._assigner.assign(one_round):
                self._weights.append(assigned[1])
                yield assigned[0]


def _drawn_from(states: random_state.States, loader: Any) -> Iterator[Any]:
    with random_state.drawing_from(states):
        batches = iter(loader)
    while True:
        with random_state.drawing_from(states):
            batch = list(itertools.islice(batches, 1))
        if not batch:
            return
        yield batch[0]


def _rounds(batches: Iterator[Any], size: int) -> Iterator[list[Any]]:
    return iter(lambda: list(itertools.islice(batches, size)), [])


def _has_indices(loader: Any) -> bool:
    is_plain = isinstance(loader, DataLoader) and not isinstance(loader, ILoaderWrapper)
    return is_plain and not isinstance(loader.dataset, IterableDataset)


def _source_of(loader: DataLoader[Any]) -> Any:
    return loader.sampler if loader.batch_sampler is None else loader.batch_sampler


def _with_source(loader: DataLoader[Any], source: Any) -> DataLoader[Any]:
    """Return a copy with another sampler, which cannot be assigned, and without the workers."""
    duplicate, field = (
        copy.copy(loader),
        "sampler" if loader.batch_sampler is None else "batch_sampler",
    )
    vars(duplicate)[field] = source
    internals.forget_workers(duplicate)
    return duplicate


def _with_inner_loader(loader: DeviceLoader, change: Callable[[Any], Any]) -> DeviceLoader:
    duplicate = copy.copy(loader)
    duplicate.origin = change(loader.origin)
    return loader if duplicate.origin is loader.origin else duplicate


def without_distributed_sampler(loader: Any) -> Any:
    """Remove a `DistributedSampler`, which would repeat validation rows to even the ranks out."""
    if isinstance(loader, DeviceLoader):
        return _with_inner_loader(loader, without_distributed_sampler)
    source = _source_of(loader) if _has_indices(loader) else None
    if type(source) is not BatchSampler or type(source.sampler) is not DistributedSampler:
        return loader
    in_order = SequentialSampler(loader.dataset)
    return _with_source(loader, BatchSampler(in_order, source.batch_size, drop_last=False))


def is_split_by_rank(name: str, loader: Any) -> bool:
    """Whether the project's code gives each rank different rows. Every rank must call this.

    Raises if their datasets are neither the same nor split.
    """
    if isinstance(loader, DeviceLoader):
        return is_split_by_rank(name, loader.origin)
    if isinstance(loader, list | tuple):
        is_split = datasets.is_split_by_rank(
            name, [row for batch in loader for row in _rows_of(batch)]
        )
    elif not _has_indices(loader):
        dataset = getattr(loader, "dataset", None)
        if hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset):
            datasets.is_split_by_rank(name, dataset if hasattr(dataset, "__getitem__") else [])
        return False  # `SkippingLoader` finds out as it reads
    else:
        source = _source_of(loader)
        sampler = source.sampler if type(source) is BatchSampler else source
        picked = sampler.indices if type(sampler) is SubsetRandomSampler else None
        has_rows = length_of(loader.dataset) is not None
        is_split = has_rows and datasets.is_split_by_rank(name, loader.dataset, picked)
        if _knows_its_rank(name, sampler):
            return True
        is_split = is_split or _draws_disjoint_rows(sampler)
    if is_split:
        notify_of_own_share(name)
    return is_split


def notify_of_own_share(name: str) -> None:
    notify(f"the loader `{name}` gives each rank other rows, and is taken to be shared out already")


def _rows_of(batch: Any) -> list[Any]:
    parts = batch.values() if isinstance(batch, Mapping) else batch
    parts = parts if isinstance(batch, Mapping | list | tuple) else [batch]
    columns = [part for part in parts if isinstance(part, Tensor) and part.ndim]
    return list(zip(*columns, strict=False)) or [batch]


def _knows_its_rank(name: str, sampler: Any) -> bool:
    """Whether the sampler knows its rank, as a `DistributedSampler` or a wrapper of one does."""
    owners = (sampler, getattr(sampler, "sampler", None))
    candidates = (
        getattr(owner, key, None) for owner in owners for key in ("rank", "process_index")
    )
    own = next((rank for rank in candidates if isinstance(rank, int)), None)
    per_rank = sync_points.exchange(f"looks at the sampler of `{name}`", own)
    return None not in per_rank and len(set(per_rank)) == len(per_rank)


def _copy_of(sampler: Any) -> Any:
    """Copy a sampler, but not its data, so that drawing leaves its order and generator alone."""
    held = getattr(sampler, "__dict__", {}).values()
    try:
        return copy.deepcopy(
            sampler, {id(value): value for value in held if isinstance(value, Dataset)}
        )
    except Exception:  # it holds something of the user's that cannot be copied
        return copy.copy(sampler)


def _draws_disjoint_rows(sampler: Any) -> bool:
    """Whether a user's sampler draws disjoint rows on the ranks, but for a padding row each."""
    if is_built_in(sampler) or type(sampler).__module__.startswith("torch."):
        return False
    with isolate_rng(include_cuda=False):
        drawn = list(_copy_of(sampler))
    indices = [
        index for batch in drawn for index in (batch if isinstance(batch, list) else [batch])
    ]
    are_numbers = all(isinstance(index, Integral | Tensor) for index in indices)
    shares = all_gather(set(map(int, indices)) if are_numbers else set())
    repeated = sum(map(len, shares)) - len(set().union(*shares))
    return all(shares) and repeated < min(len(shares), *map(len, shares))


def pad(name: str, loader: Any, weights: deque[float]) -> Any:
    """Pad a training loader that is split already. Every rank must call this."""
    if isinstance(loader, DeviceLoader):
        return _with_inner_loader(loader, lambda origin: pad(name, origin, weights))
    is_even = isinstance(getattr(loader, "sampler", None), DistributedSampler)
    if sync_points.all_agree(f"measures `{name}`", length_of(loader)) and is_even:
        return loader
    return PaddedLoader(name, loader, weights)


def is_stream(loader: Any) -> bool:
    """Whether a loader's rows can be known only by reading its batches."""
    if isinstance(loader, DeviceLoader):
        return is_stream(loader.origin)
    return not (isinstance(loader, list | tuple) or _has_indices(loader))


def share_of(name: str, loader: Any, assigner: BatchAssigner, weights: deque[float]) -> Any:
    """Return this rank's share of a loader, which appends each batch's weight to `weights`."""
    if isinstance(loader, DeviceLoader):
        return _with_inner_loader(loader, lambda origin: share_of(name, origin, assigner, weights))
    if not _has_indices(loader):
        return SkippingLoader(name, loader, assigner, weights)
    return _with_source(loader, ShareBatchSampler(_source_of(loader), assigner, weights))
