"""An epoch as a plan of loaders: a half for Lightning's training loop, a half for validation."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from bridge.notices import notify
from bridge.runtime.stage import Stage, is_training_loader
from bridge.utils.loaders import length_of

_NOTHING = object()


class Half:
    """Loaders that run one after another. Nothing starts before its first batch is wanted.

    Lightning iterates over `tickets`, not batches, so that its prefetching and its early `iter`
    draw no random numbers. The module exchanges each ticket for a batch with `fetch`.
    """

    def __init__(self, stage: Stage, names: Iterable[str]) -> None:
        self._stage = stage
        self._loaders: Mapping[str, Any] = stage.loaders
        self._waiting = deque(names)
        self._batches: Iterator[Any] | None = None
        self._with_gradients = False
        self._batches_run = 0
        self.batch: Any = _NOTHING
        lengths = [length_of(self._loaders[name]) for name in self._waiting]
        self._length = None if None in lengths else sum(filter(None, lengths))

    @property
    def finished(self) -> bool:
        return self._batches is None and not self._waiting

    def tickets(self) -> Iterable[int]:
        """At least one: Lightning ends a fit for good at an epoch without batches."""
        return itertools.count() if self._length is None else range(max(self._length, 1))

    def fetch(self) -> bool:
        """Have the next batch ready, ending and starting loaders on the way. False at the end."""
        while self.batch is _NOTHING and not self.finished:
            if self._batches is None:
                self._start_loader(self._waiting.popleft())
            assert self._batches is not None
            with torch.set_grad_enabled(self._with_gradients):
                self.batch = next(self._batches, _NOTHING)
            if self.batch is _NOTHING:
                self._end_loader()
        return self.batch is not _NOTHING

    def run(self) -> bool:
        """Run the fetched batch, if there is one."""
        batch, self.batch = self.batch, _NOTHING
        if batch is _NOTHING:
            return False
        self._batches_run += 1
        with torch.set_grad_enabled(self._with_gradients):
            self._stage.run_batch(batch)
        return True

    def finish(self) -> None:
        """Lightning asks for no more batches: either the tickets ran out, or it cut us short."""
        if self._length is not None and self._batches_run >= self._length:
            # A loader may give more batches than its length promised.
            while self.fetch():
                self.run()
            return
        self.batch = _NOTHING
        if self._batches is not None:
            self._end_loader()
        if self._waiting:
            notify(f"the Trainer's limits leave no batch for the loaders {list(self._waiting)}")
            self._waiting.clear()

    def _start_loader(self, name: str) -> None:
        self._with_gradients = is_training_loader(name)
        with torch.enable_grad():
            self._stage.start_loader(name, self._loaders[name])
        self._batches = self._stage.batches()

    def _end_loader(self) -> None:
        self._batches = None
        with torch.enable_grad():
            self._stage.end_loader()


class Plan:
    """Loaders up to the last training one, and the rest."""

    def __init__(self, stage: Stage, names: list[str]) -> None:
        training = [index for index, name in enumerate(names, 1) if is_training_loader(name)]
        split = max(training, default=0)
        self.training = Half(stage, names[:split])
        self.validation = Half(stage, names[split:])
