"""Wrappers of data loaders."""

from collections.abc import Iterator
from typing import Any

import torch
from lightning.pytorch.utilities import move_data_to_device
from torch.utils.data import DataLoader

from bridge.base.state import keys
from bridge.errors import UsageError


class ILoaderWrapper(DataLoader[Any]):
    """A proxy for the loader that it wraps, `origin`."""

    def __init__(self, loader: Any) -> None:
        self.origin = loader

    def __getattr__(self, name: str) -> Any:
        if name == "origin" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.origin, name)

    def __len__(self) -> int:
        return len(self.origin)


class DeviceLoader(ILoaderWrapper):
    """Moves batches to a device. The loader starts, and draws its seeds, at the first `next`."""

    def __init__(self, loader: Any, device: torch.device) -> None:
        super().__init__(loader)
        self._device = device

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        stays = self._device.type == "cpu"
        for batch in self.origin:
            yield batch if stays else move_data_to_device(batch, self._device)


class BatchLimitLoaderWrapper(ILoaderWrapper):
    """Repeats a loader's first batches, for its whole length. A float is a fraction of that.

    As in Catalyst, the first round has one batch fewer than the others.
    """

    _state_keys = keys(kept="_kept")

    def __init__(self, loader: Any, num_batches: float) -> None:
        super().__init__(loader)
        is_share = isinstance(num_batches, float)
        self.num_batches = int(len(loader) * num_batches) if is_share else int(num_batches)
        if self.num_batches < 1 or (is_share and num_batches > 1):
            raise UsageError(
                f"`num_batches={num_batches}` selects {self.num_batches} of {len(loader)} batches",
                fix="give a whole number from 1, or a share up to 1.0 that holds a batch",
            )
        self._source = iter(loader)
        self._kept: list[Any] = []

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        for number in range(1, len(self) + 1):
            index = number - 1 if number < self.num_batches else number % self.num_batches
            if index == len(self._kept):
                self._kept.append(next(self._source))
            yield self._kept[index]


class RestartingLimitLoaderWrapper(BatchLimitLoaderWrapper):
    """Starts the loader anew for each round, so shuffling and augmentation draw again."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return self._rounds(iter(self.origin))

    def _rounds(self, source: Iterator[Any]) -> Iterator[Any]:
        for number in range(1, len(self) + 1):
            if number % self.num_batches == 0:
                source = iter(self.origin)
            yield next(source)


class BatchPrefetchLoaderWrapper(ILoaderWrapper):
    """Moves batches to the GPU, if there is one, with non-blocking copies."""

    def __init__(self, loader: Any, num_prefetches: int | None = None) -> None:
        super().__init__(loader)
        self.num_prefetches = num_prefetches or 1

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if torch.cuda.is_available():
            return iter(DeviceLoader(self.origin, torch.device("cuda")))
        return iter(self.origin)
