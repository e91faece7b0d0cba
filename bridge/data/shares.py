"""Splits a loader's batches into one share per rank."""

import itertools
from collections.abc import Iterator
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, IterableDataset

_KEPT_OPTIONS = (
    "num_workers",
    "collate_fn",
    "pin_memory",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "generator",
    "prefetch_factor",
    "persistent_workers",
)


class BatchSamplerShard(BatchSampler):
    """Every `num_processes`-th batch. The last round is dropped, or filled with the first rows."""

    def __init__(self, batch_sampler: Any, num_processes: int = 1, process_index: int = 0) -> None:
        self.batch_sampler = batch_sampler
        self.num_processes = num_processes
        self.process_index = process_index
        self.batch_size = batch_sampler.batch_size
        self.drop_last = getattr(batch_sampler, "drop_last", False)

    def _filled(self, batches: list[list[int]]) -> list[list[int]]:
        spare = itertools.cycle([row for batch in batches[: self.num_processes] for row in batch])
        last_round = [batches[-1]] + [[]] * (-len(batches) % self.num_processes)
        return batches[:-1] + [
            [*batch, *itertools.islice(spare, max(0, self.batch_size - len(batch)))]
            for batch in last_round
        ]

    def __iter__(self) -> Iterator[list[int]]:
        batches = list(self.batch_sampler)
        if batches and not self.drop_last:
            batches = self._filled(batches)
        end = len(batches) - len(batches) % self.num_processes
        yield from batches[self.process_index : end : self.num_processes]

    def __len__(self) -> int:
        rounds, rest = divmod(len(self.batch_sampler), self.num_processes)
        return rounds + (rest > 0 and not self.drop_last)


def prepare_ddp_loader(loader: Any, num_processes: int, process_index: int) -> DataLoader[Any]:
    """Return a loader of one rank's batches. An iterable dataset must split itself."""
    options = {name: getattr(loader, name) for name in _KEPT_OPTIONS}
    if isinstance(loader.dataset, IterableDataset):
        return DataLoader(loader.dataset, loader.batch_size, drop_last=loader.drop_last, **options)
    shard = BatchSamplerShard(loader.batch_sampler, num_processes, process_index)
    return DataLoader(loader.dataset, batch_sampler=shard, **options)
