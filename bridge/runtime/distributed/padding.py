"""Pads training loaders that the project's own code has split unevenly among the ranks."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any

from bridge.data.loaders import ILoaderWrapper
from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime.coordination import sync_points
from bridge.utils.loaders import length_of


class PaddedLoader(ILoaderWrapper):
    """A loader padded to the length of the longest share. Every rank must create one."""

    def __init__(self, name: str, loader: Any, weights: deque[float]) -> None:
        super().__init__(loader)
        self._name, self._weights = name, weights
        lengths = [
            length or 0 for length in sync_points.exchange(f"measures `{name}`", length_of(loader))
        ]
        self._longest = max(lengths) if len(set(lengths)) > 1 else 0

    def __len__(self) -> int:
        return max(len(self.origin), self._longest)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._weights.clear()
        return padded(self._name, iter(self.origin), self.origin, self._weights)


def padded(name: str, batches: Iterator[Any], loader: Any, weights: deque[float]) -> Iterator[Any]:
    """Yield the batches, then repeat the loader's at weight zero while another rank has more."""
    last: list[Any] = []
    repeats = _cycle(loader, last)
    while True:
        own = list(itertools.islice(batches, 1))
        has_batch = sync_points.exchange_if_joined(f"reads `{name}`", bool(own), is_brief=True)
        if has_batch is None:  # another rank has left the loader, or was never in it
            yield from itertools.chain(own, batches)
            return
        if not any(has_batch):
            return
        if not all(has_batch):
            _report_short_share(name, has_batch.index(False), is_empty=not last)
        weights.append(bool(own) / sum(has_batch))
        last[:] = own or [next(repeats)]
        yield last[0]


def _cycle(loader: Any, last: list[Any]) -> Iterator[Any]:
    while True:
        batches = iter(loader)
        yield from list(itertools.islice(batches, 1)) or last[:]  # a generator cannot be read twice
        yield from batches


def _report_short_share(name: str, rank: int, is_empty: bool) -> None:
    if is_empty:
        raise BridgeError(
            f"the loader `{name}` gives each rank other rows, but none to rank {rank}",
            fix="give each rank a batch at least, or start fewer ranks",
        )
    notify(
        f"the ranks' shares of `{name}` differ in length: one that has run out repeats batches, "
        "which count in training metrics but not in the gradient"
    )
