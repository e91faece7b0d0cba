"""Samplers that cut an epoch short, or split it among ranks."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from torch.utils.data import Dataset, DistributedSampler, Sampler

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError


class MiniEpochSampler(Stateful, Sampler[int]):
    """Gives the next `mini_epoch_len` rows in each epoch, and starts over at the end of the data.

    `len()` is `mini_epoch_len` even where the last piece is shorter.
    """

    _state_keys = keys("indices state_i")

    def __init__(
        self,
        data_len: int,
        mini_epoch_len: int,
        drop_last: bool = False,
        shuffle: str | None = None,
    ) -> None:
        if shuffle not in (None, "per_mini_epoch", "per_epoch"):
            raise UsageError(f"shuffle must be 'per_mini_epoch' or 'per_epoch', not {shuffle!r}")
        self.data_len = int(data_len)
        self.mini_epoch_len = int(mini_epoch_len)
        self.shuffle_type = shuffle
        self.steps, rest = divmod(self.data_len, self.mini_epoch_len)
        self.divider = max(1, self.steps + (rest > 0 and not drop_last))
        self.state_i = 0
        self.indices = np.arange(self.data_len)

    @cached_property
    def _indices(self) -> np.ndarray:
        """All the rows, for a subclass's own `shuffle` to reorder in place or to draw from."""
        return np.arange(self.data_len) if self.data_len < self.mini_epoch_len else self.indices

    @cached_property
    def end_pointer(self) -> int:
        return max(self.data_len, self.mini_epoch_len)

    def shuffle(self) -> None:
        """Reshuffle the rows if that is due. If there are too few, draw with replacement."""
        if self.shuffle_type == "per_mini_epoch" or (self.shuffle_type and self.state_i == 0):
            self._reorder()

    def _reorder(self) -> None:
        if self.data_len < self.mini_epoch_len:
            self.indices = np.random.choice(self.data_len, self.mini_epoch_len)
        else:
            np.random.shuffle(self.indices)

    def __iter__(self) -> Iterator[int]:
        self.state_i %= self.divider
        self.shuffle()
        start = self.state_i * self.mini_epoch_len
        self.state_i += 1
        return iter(self.indices[start : start + self.mini_epoch_len].tolist())

    def __len__(self) -> int:
        return self.mini_epoch_len


class DatasetFromSampler(Dataset[Any]):
    """A dataset of one pass of a sampler, which is drawn at the first access."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler
        self.sampler_list: list[Any] | None = None

    def __getitem__(self, index: int) -> Any:
        if self.sampler_list is None:
            self.sampler_list = [*self.sampler]
        return self.sampler_list[index]

    def __len__(self) -> int:
        return len(self.sampler)


class DistributedSamplerWrapper(DistributedSampler[Any]):
    """This rank's share of what any sampler gives, drawn anew in each epoch."""

    def __init__(
        self,
        sampler: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
    ) -> None:
        super().__init__(DatasetFromSampler(sampler), num_replicas, rank, shuffle)
        self.sampler = sampler

    def __iter__(self) -> Iterator[Any]:
        self.dataset = drawn = DatasetFromSampler(self.sampler)
        return iter([drawn[position] for position in super().__iter__()])
