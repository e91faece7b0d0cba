"""The loaders that one of Lightning's loops runs in an epoch, one after another."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

from bridge.errors import UsageError
from bridge.notices import notify
from bridge.runtime.distributed.replicas import Alone
from bridge.runtime.loop.mid_epoch import discarding_metrics
from bridge.runtime.loop.session import Session
from bridge.runtime.precision import FullPrecision
from bridge.runtime.stage import Stage, is_training_loader
from bridge.utils.loaders import length_of

_NO_BATCH = object()
IDLE = object()
"""In place of a batch, for a rank whose share has run out while another's has not."""


class LoaderSequence:
    """A loader starts only when its first batch is wanted.

    Lightning iterates over `tickets`, not batches, so that its prefetching and its early `iter`
    draw no random numbers. The module exchanges each ticket for a batch with `fetch`.
    With `counts_idle_steps`, a rank without a batch takes a step too, so that all count alike.
    """

    def __init__(
        self,
        stage: Stage,
        session: Session,
        loaders: Mapping[str, Any],
        names: Iterable[str],
        counts_idle_steps: bool,
    ) -> None:
        self._stage, self._session, self._loaders = stage, session, loaders
        self._counts_idle_steps = counts_idle_steps
        self._replicas = session.replicas
        self._waiting = deque(names)
        self._batches: Iterator[Any] | None = None
        self._with_gradients = self._trains = self._needs_contexts = False
        self._fetched_from_loader = 0
        self._loader_length: int | None = None
        self._batch_to_repeat: Any = _NO_BATCH
        self.name = ""
        """Of the loader that is running, or ran last."""
        self.batch: Any = _NO_BATCH
        self.batches_run = 0
        self.was_left_early = False
        self.on_loader_start: Callable[[], None] = lambda: None
        lengths = [length_of(self._share_of(name)) for name in self._waiting]
        known = [self._replicas.most(length) for length in lengths if length is not None]
        self.length = sum(known) if len(known) == len(lengths) else None

    @property
    def finished(self) -> bool:
        return self._batches is None and not self._waiting

    def tickets(self) -> Iterable[int]:
        """At least one: Lightning ends a fit for good at an epoch without batches."""
        return itertools.count() if self.length is None else range(max(self.length, 1))

    # Fetching

    def fetch(self) -> bool:
        """Have the next batch ready, ending and starting loaders on the way. False at the end."""
        while self.batch is _NO_BATCH and not self.finished:
            if self._batches is None:
                self._start_loader(self._waiting.popleft())
            batch = self._in_grad_mode(next, self._batches, _NO_BATCH)
            # Training goes on while all ranks have a batch, the rest while any has.
            agree = self._replicas.least if self._with_gradients else self._replicas.most
            if not agree(batch is not _NO_BATCH):
                self._refuse_empty_training()
                self._end_loader()
            elif batch is _NO_BATCH:
                self._wait_for_other_ranks()
            else:
                prepare = self._session.prepare_batch
                self.batch = batch if prepare is None else prepare(batch)
                self._fetched_from_loader += 1
        return self.batch is not _NO_BATCH

    def _in_grad_mode(self, function: Callable[..., Any], *args: Any) -> Any:
        """As under `torch.set_grad_enabled`, which is slow even if it changes nothing."""
        outer = torch.is_grad_enabled()
        if outer != self._with_gradients:
            torch.set_grad_enabled(self._with_gradients)
        try:
            return function(*args)
        finally:
            if torch.is_grad_enabled() != outer:
                torch.set_grad_enabled(outer)

    def _refuse_empty_training(self) -> None:
        """A stop that a callback has raised may leave a loader without batches too."""
        is_empty = is_training_loader(self.name) and not length_of(self._loaders[self.name])
        if is_empty and not self._fetched_from_loader:
            raise UsageError(
                f"the loader `{self.name}` gives no batch, so nothing would be trained",
                fix="check its dataset and `drop_last`; a generator lasts for one epoch only",
            )

    def _wait_for_other_ranks(self) -> None:
        if self._batch_to_repeat is not _NO_BATCH:  # their collective calls need this rank's
            with discarding_metrics(self._stage):
                self._in_grad_mode(self._run_in_contexts, self._batch_to_repeat)
        if self._counts_idle_steps:
            self.batch = IDLE
        else:
            self.batches_run += 1

    # Running

    def run(self) -> bool:
        """Run the fetched batch, if there is one."""
        batch, self.batch = self.batch, _NO_BATCH
        self.batches_run += batch is not _NO_BATCH
        if batch is _NO_BATCH or batch is IDLE:
            return False
        if not self._needs_contexts:
            self._in_grad_mode(self._stage.run_batch, batch)
            return True
        self._replicas.start_batch(batch)
        exchanges = self._replicas.exchanges()
        self._in_grad_mode(self._run_in_contexts, batch)
        if self._replicas.exchanges() != exchanges:
            self._batch_to_repeat = batch
        return True

    def _run_in_contexts(self, batch: Any) -> None:
        session = self._session
        with contextlib.ExitStack() as stack:
            # Entered first, so that it averages scaled gradients and all ranks see an overflow.
            stack.enter_context(self._replicas.batch(self._with_gradients))
            stack.enter_context(session.precision.batch())
            if self._trains and session.optimization.watches_batches:
                length = self._loader_length
                left = None if length is None else length - self._fetched_from_loader
                stack.enter_context(session.optimization.batch(batches_left=left))
            if session.compiler is not None:
                stack.enter_context(session.compiler.batch())
            self._stage.run_batch(batch)

    def finish(self) -> None:
        """Lightning asks for no more batches: either the tickets ran out, or it cut us short."""
        if self.length is not None and self.batches_run >= self.length:
            # A loader may give more batches than its length promised.
            while self.fetch():
                self.run()
            return
        if self._waiting:
            notify(f"the Trainer's limits leave no batch for the loaders {list(self._waiting)}")
        self.leave()

    def leave(self) -> None:
        """End the running loader, and start no other."""
        self.was_left_early |= not self.finished and self.batches_run != self.length
        self.batch = _NO_BATCH
        self._waiting.clear()
        if self._batches is not None:
            self._end_loader()

    # Loaders

    def _share_of(self, name: str) -> Any:
        return self._replicas.share_of(name, self._loaders[name])

    def _start_loader(self, name: str) -> None:
        session = self._session
        self.name, self._fetched_from_loader = name, 0
        session.losses.start_loader(name)
        share = self._share_of(name)
        self._replicas.start_loader(name)
        with torch.enable_grad():
            self._stage.start_loader(name, share)
        self.on_loader_start()
        self._with_gradients = self._stage.needs_gradients
        self._trains = self._with_gradients and session.is_fitting
        self._loader_length = session.limited_length(length_of(share), self.batches_run)
        session.follow_components()
        self._needs_contexts = (
            (type(self._replicas), type(session.precision)) != (Alone, FullPrecision)
            or session.compiler is not None
            or session.optimization.watches_batches
        )
        self._replicas.prepare_loader()
        self._batches = self._stage.batches()

    def _end_loader(self) -> None:
        self._batches, self._batch_to_repeat = None, _NO_BATCH
        if self._trains:
            self._session.limits.steps += self._session.optimization.end_training_loader()
        self._replicas.end_loader(self.name)
        with torch.enable_grad():
            self._stage.end_loader()
