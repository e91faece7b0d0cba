"""Sharing a loader out among ranks. Batches are dealt in turn, in the order that rank 0 draws."""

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
from bridge.data.loaders import DeviceLoader, ILoaderWrapper
from bridge.notices import notify
from bridge.runtime.distributed import datasets, random_state, sync_points
from bridge.runtime.distributed.padding import PaddedLoader, padded
from bridge.utils.loaders import length_of

_FEWEST_ROWS = 2  # batch normalisation cannot train on one


@dataclass(frozen=True)
class Dealer:
    """`splits_batches` keeps a batch size global."""

    rank: int
    ranks: int
    trains: bool
    splits_batches: bool = False

    def deal(self, batches: list[Any]) -> tuple[Any, float] | None:
        """This rank's batch of one round, and its weight in the gradient.

        No validation sample is repeated. Training needs a batch on every rank, so a short round
        repeats one, which then has no weight.
        """
        if self.rank < len(batches):
            return batches[self.rank], 1 / len(batches)
        return (batches[self.rank % len(batches)], 0.0) if self.trains else None

    def split(self, rows: list[Any]) -> tuple[list[Any], float]:
        """This rank's part of some rows, weighted so that the gradient is that of them all."""
        if len(rows) < _FEWEST_ROWS * self.ranks:
            return rows, 1 / self.ranks
        start, stop = (len(rows) * it // self.ranks for it in (self.rank, self.rank + 1))
        return rows[start:stop], (stop - start) / len(rows)


class DealtIndices:
    """Stands in for a loader's batch sampler, whatever it is and whatever it draws from."""

    def __init__(self, source: Any, dealer: Dealer, weights: deque[float]) -> None:
        self._source, self._dealer, self._weights = source, dealer, weights
        self._splits = dealer.trains and dealer.splits_batches
        # Only a plain sampler's batches can be regrouped; others may be made of pairs or classes.
        self._regroups = dealer.trains and type(source) is BatchSampler
        self._per_round = 1 if self._splits else dealer.ranks
        self._drops = self._regroups and source.drop_last
        size = getattr(source, "batch_size", None)
        self.batch_size = size and math.ceil(size / dealer.ranks) if self._splits else size

    def __len__(self) -> int:
        rounds, rest = divmod(len(self._source), self._per_round)
        has_more = not self._drops if self._dealer.trains else self._dealer.rank < rest
        return rounds + (rest > 0 and has_more)

    def __iter__(self) -> Iterator[Any]:
        drawn = [list(self._source) if self._dealer.rank == 0 else None]
        sync_points.exchange("starts to read a loader")
        dist.broadcast_object_list(drawn)
        self._weights.clear()
        for batches in _rounds(iter(drawn[0] or ()), self._per_round):
            if self._drops and len(batches) < self._per_round:
                return
            if dealt := self._part_of(batches):
                self._weights.append(dealt[1])
                yield dealt[0]

    def _part_of(self, batches: list[Any]) -> tuple[Any, float] | None:
        if self._splits or (self._regroups and self._is_short(batches)):
            return self._dealer.split([row for batch in batches for row in batch])
        return self._dealer.deal(batches)

    def _is_short(self, batches: list[Any]) -> bool:
        return sum(map(len, batches)) < self._per_round * self._source.batch_size


class SkippingLoader(ILoaderWrapper):
    """For a loader without indices: every rank reads all of it, and keeps its own turns.

    All read it under one random state. If it still starts otherwise on each, it is their own share.
    """

    def __init__(self, name: str, loader: Any, dealer: Dealer, weights: deque[float]) -> None:
        super().__init__(loader)
        self._name, self._dealer, self._weights = name, dealer, weights
        self._is_own_share = False if isinstance(loader, list | tuple) else None

    def __len__(self) -> int:
        rounds, rest = divmod(len(self.origin), 1 if self._is_own_share else self._dealer.ranks)
        return rounds + (rest > (0 if self._dealer.trains else self._dealer.rank))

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
            trains = self._dealer.trains
            yield from padded(self._name, own, self.origin, self._weights) if trains else own
            return
        for turns in _rounds(itertools.chain(first, batches), self._dealer.ranks):
            if dealt := self._dealer.deal(turns):
                self._weights.append(dealt[1])
                yield dealt[0]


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
    """A DataLoader refuses a new sampler by assignment, and its workers belong to the original."""
    twin, field = copy.copy(loader), "sampler" if loader.batch_sampler is None else "batch_sampler"
    vars(twin).update({field: source, "_iterator": None})
    return twin


def _inside(loader: DeviceLoader, change: Callable[[Any], Any]) -> DeviceLoader:
    twin = copy.copy(loader)
    twin.origin = change(loader.origin)
    return loader if twin.origin is loader.origin else twin


def without_distributed_sampler(loader: Any) -> Any:
    """For validation, where that sampler would repeat rows to even the ranks out."""
    if isinstance(loader, DeviceLoader):
        return _inside(loader, without_distributed_sampler)
    source = _source_of(loader) if _has_indices(loader) else None
    if type(source) is not BatchSampler or type(source.sampler) is not DistributedSampler:
        return loader
    in_order = SequentialSampler(loader.dataset)
    return _with_source(loader, BatchSampler(in_order, source.batch_size, drop_last=False))


def is_split_by_rank(name: str, loader: Any) -> bool:
    """Whether the project's code gives each rank other rows. Every rank must ask.

    Raises if their datasets are neither the same nor split.
    """
    if isinstance(loader, DeviceLoader):
        return is_split_by_rank(name, loader.origin)
    if isinstance(loader, list | tuple):
        is_split = datasets.is_split_by_rank(name, [row for it in loader for row in _rows_of(it)])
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
        if _is_told_its_rank(name, sampler):
            return True
        is_split = is_split or _draws_other_rows(sampler)
    if is_split:
        notify_of_own_share(name)
    return is_split


def notify_of_own_share(name: str) -> None:
    notify(f"the loader `{name}` gives each rank other rows, and is taken to be shared out already")


def _rows_of(batch: Any) -> list[Any]:
    parts = batch.values() if isinstance(batch, Mapping) else batch
    parts = parts if isinstance(batch, Mapping | list | tuple) else [batch]
    columns = [it for it in parts if isinstance(it, Tensor) and it.ndim]
    return list(zip(*columns, strict=False)) or [batch]


def _is_told_its_rank(name: str, sampler: Any) -> bool:
    """As a `DistributedSampler` is, or a batch sampler around one."""
    owners = (sampler, getattr(sampler, "sampler", None))
    told = (getattr(it, key, None) for it in owners for key in ("rank", "process_index"))
    own = next((it for it in told if isinstance(it, int)), None)
    everyones = sync_points.exchange(f"looks at the sampler of `{name}`", own)
    return None not in everyones and len(set(everyones)) == len(everyones)


def _stand_in_for(sampler: Any) -> Any:
    """To draw from without moving the sampler's own order or generator. Data is not copied."""
    held = getattr(sampler, "__dict__", {}).values()
    try:
        return copy.deepcopy(sampler, {id(it): it for it in held if isinstance(it, Dataset)})
    except Exception:  # it holds something of the user's that cannot be copied
        return copy.copy(sampler)


def _draws_other_rows(sampler: Any) -> bool:
    """For a sampler of the user's. Its shares may be padded to one length, with a row each."""
    if type(sampler).__module__.startswith(("torch.", "bridge.")):
        return False
    with isolate_rng(include_cuda=False):
        drawn = list(_stand_in_for(sampler))
    indices = [index for it in drawn for index in (it if isinstance(it, list) else [it])]
    are_numbers = all(isinstance(it, Integral | Tensor) for it in indices)
    shares = all_gather(set(map(int, indices)) if are_numbers else set())
    repeated = sum(map(len, shares)) - len(set().union(*shares))
    return all(shares) and repeated < min(len(shares), *map(len, shares))


def pad(name: str, loader: Any, weights: deque[float]) -> Any:
    """For a training loader that is shared out already. Every rank must ask."""
    if isinstance(loader, DeviceLoader):
        return _inside(loader, lambda origin: pad(name, origin, weights))
    is_even = isinstance(getattr(loader, "sampler", None), DistributedSampler)
    if sync_points.all_agree(f"measures `{name}`", length_of(loader)) and is_even:
        return loader
    return PaddedLoader(name, loader, weights)


def is_stream(loader: Any) -> bool:
    """Whether only its batches show which rows it has."""
    if isinstance(loader, DeviceLoader):
        return is_stream(loader.origin)
    return not (isinstance(loader, list | tuple) or _has_indices(loader))


def shard(name: str, loader: Any, dealer: Dealer, weights: deque[float]) -> Any:
    """This rank's share of a loader. It appends each batch's weight to `weights` as it draws."""
    if isinstance(loader, DeviceLoader):
        return _inside(loader, lambda origin: shard(name, origin, dealer, weights))
    if not _has_indices(loader):
        return SkippingLoader(name, loader, dealer, weights)
    return _with_source(loader, DealtIndices(_source_of(loader), dealer, weights))
