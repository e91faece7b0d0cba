"""Sharing a loader out among ranks. Batches are dealt in turn, in the order that rank 0 draws."""

import copy
import itertools
import math
from collections import deque
from collections.abc import Iterator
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
    Subset,
)

from bridge.data.loaders import DeviceLoader, ILoaderWrapper
from bridge.notices import notify
from bridge.utils.distributed import all_gather

_FEWEST_ROWS = 2  # batch normalisation cannot train on one


@dataclass(frozen=True)
class Dealer:
    """`splits_batches` keeps a batch size global, as it was under DataParallel."""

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
    """For a loader without indices: every rank reads all of it, and keeps its own turns."""

    def __init__(self, loader: Any, dealer: Dealer, weights: deque[float]) -> None:
        super().__init__(loader)
        self._dealer, self._weights = dealer, weights

    def __len__(self) -> int:
        rounds, rest = divmod(len(self.origin), self._dealer.ranks)
        return rounds + (rest > (0 if self._dealer.trains else self._dealer.rank))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._weights.clear()
        for batches in _rounds(iter(self.origin), self._dealer.ranks):
            if dealt := self._dealer.deal(batches):
                self._weights.append(dealt[1])
                yield dealt[0]


def _rounds(batches: Iterator[Any], size: int) -> Iterator[list[Any]]:
    return iter(lambda: list(itertools.islice(batches, size)), [])


def _stand_in_for(sampler: Any) -> Any:
    """To draw from without moving the sampler's own order or generator. Data is not copied."""
    held = getattr(sampler, "__dict__", {}).values()
    try:
        return copy.deepcopy(sampler, {id(it): it for it in held if isinstance(it, Dataset)})
    except Exception:  # it holds something of the user's that cannot be copied
        return copy.copy(sampler)


def _is_own_share(dataset: Any, sampler: Any) -> bool:
    """Whether the project's code has split the rows by rank. Every rank must ask."""
    is_users = not type(sampler).__module__.startswith(("torch.", "bridge."))
    if not (is_users or hasattr(sampler, "indices") or isinstance(dataset, Subset)):
        return False
    if is_users:
        with isolate_rng(include_cuda=False):
            drawn = list(_stand_in_for(sampler))
    else:
        drawn = list(getattr(sampler, "indices", range(len(dataset))))
    rows = [row for it in drawn for row in (it if isinstance(it, list) else [it])]
    if not all(isinstance(row, Integral | Tensor) for row in rows):
        rows = []
    in_whole = dataset.indices if isinstance(dataset, Subset) else None
    shares = all_gather({int(row if in_whole is None else in_whole[row]) for row in rows})
    return all(shares) and len(set().union(*shares)) == sum(map(len, shares))


def shard(loader: Any, dealer: Dealer, weights: deque[float]) -> Any:
    """This rank's share of a loader. It appends each batch's weight to `weights` as it draws."""
    if isinstance(loader, DeviceLoader):
        twin = copy.copy(loader)
        twin.origin = shard(loader.origin, dealer, weights)
        return twin
    has_indices = isinstance(loader, DataLoader) and not isinstance(loader, ILoaderWrapper)
    if not has_indices or isinstance(loader.dataset, IterableDataset):
        if not isinstance(loader, list | tuple):
            notify(
                "a loader without a sampler is read whole by every rank, which keeps its own "
                "turns: it must give the same batches on all of them"
            )
        return SkippingLoader(loader, dealer, weights)
    field = "sampler" if loader.batch_sampler is None else "batch_sampler"
    source = getattr(loader, field)
    sampler = getattr(source, "sampler", source)
    if not isinstance(sampler, DistributedSampler) and _is_own_share(loader.dataset, sampler):
        notify("a loader that gives each rank other rows is taken to be shared out already")
        return loader
    if isinstance(sampler, DistributedSampler) and sampler.num_replicas == dealer.ranks:
        is_plain = type(sampler) is DistributedSampler and type(source) is BatchSampler
        if dealer.trains or not is_plain:
            return loader
        # It would repeat samples to even the ranks out.
        source = BatchSampler(SequentialSampler(loader.dataset), source.batch_size, False)
    twin = copy.copy(loader)
    # A DataLoader refuses a new sampler by assignment, and its workers belong to the original.
    vars(twin).update({field: DealtIndices(source, dealer, weights), "_iterator": None})
    return twin
