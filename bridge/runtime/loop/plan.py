"""An epoch as a plan of loaders: a half for Lightning's training loop, a half for validation."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

from bridge.errors import UsageError
from bridge.notices import notify
from bridge.runtime.distributed.replicas import Alone
from bridge.runtime.loop.mid_epoch import MidEpochValidation, discarding_metrics
from bridge.runtime.loop.session import Session
from bridge.runtime.loop.step_limits import at_step
from bridge.runtime.precision import FullPrecision
from bridge.runtime.stage import Stage, is_training_loader
from bridge.utils import unread
from bridge.utils.loaders import length_of

_NOTHING = object()
IDLE = object()
"""In place of a batch, for a rank whose share has run out while another's has not."""


class LoaderSequence:
    """Loaders that run one after another. Nothing starts before its first batch is wanted.

    Lightning iterates over `tickets`, not batches, so that its prefetching and its early `iter`
    draw no random numbers. The module exchanges each ticket for a batch with `fetch`.
    `idles` gives Lightning a step for each idle turn too, where it needs all ranks to count alike.
    """

    def __init__(self, stage: Stage, session: Session, names: Iterable[str], idles: bool) -> None:
        self._stage, self._session, self._idles = stage, session, idles
        self._replicas = session.replicas
        kinds = type(self._replicas), type(session.precision)
        self._is_bare = kinds == (Alone, FullPrecision) and session.compiler is None
        self._loaders: Mapping[str, Any] = stage.loaders
        self._waiting = deque(names)
        self._batches: Iterator[Any] | None = None
        self._with_gradients = False
        self.batches_run = 0
        self.was_left = False
        """Before its last batch."""
        self._has_given_a_batch = False
        self.batch: Any = _NOTHING
        self._to_repeat: Any = _NOTHING
        self.name = ""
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

    def fetch(self) -> bool:
        """Have the next batch ready, ending and starting loaders on the way. False at the end."""
        while self.batch is _NOTHING and not self.finished:
            if self._batches is None:
                self._start_loader(self._waiting.popleft())
            assert self._batches is not None
            if torch.is_grad_enabled() == self._with_gradients:  # a context takes microseconds
                try:
                    batch = next(self._batches, _NOTHING)
                finally:
                    if torch.is_grad_enabled() != self._with_gradients:
                        torch.set_grad_enabled(self._with_gradients)
            else:
                with torch.set_grad_enabled(self._with_gradients):
                    batch = next(self._batches, _NOTHING)
            # Training goes on while all ranks have a batch, the rest while any has.
            agree = self._replicas.least if self._with_gradients else self._replicas.most
            if not agree(batch is not _NOTHING):
                self._refuse_empty_training()
                self._end_loader()
            elif batch is not _NOTHING:
                self.batch, self._has_given_a_batch = batch, True
            else:
                self._idle()
        return self.batch is not _NOTHING

    def _refuse_empty_training(self) -> None:
        """A stop that a callback has raised may leave a loader without batches too."""
        is_due = is_training_loader(self.name) and not length_of(self._loaders[self.name])
        if is_due and not self._has_given_a_batch:
            raise UsageError(
                f"the loader `{self.name}` gives no batch, so nothing would be trained",
                fix="check its dataset and `drop_last`; a generator lasts for one epoch only",
            )

    def _idle(self) -> None:
        if self._to_repeat is not _NOTHING:  # the other ranks will wait for this one's answer
            with discarding_metrics(self._stage):
                self._run_batch(self._to_repeat)
        if self._idles:
            self.batch = IDLE
        else:
            self.batches_run += 1

    def run(self) -> bool:
        """Run the fetched batch, if there is one."""
        batch, self.batch = self.batch, _NOTHING
        self.batches_run += batch is not _NOTHING
        if batch is _NOTHING or batch is IDLE:
            return False
        if self._is_bare and torch.is_grad_enabled() == self._with_gradients:
            try:
                self._stage.run_batch(batch)  # the contexts would do nothing, in microseconds
            finally:
                if torch.is_grad_enabled() != self._with_gradients:
                    torch.set_grad_enabled(self._with_gradients)
            return True
        self._replicas.start_batch(batch)
        exchanges = self._replicas.exchanges()
        self._run_batch(batch)
        if self._replicas.exchanges() != exchanges:
            self._to_repeat = batch
        return True

    def _run_batch(self, batch: Any) -> None:
        gradients = torch.set_grad_enabled(self._with_gradients)
        compiler = self._session.compiler
        compiled = contextlib.nullcontext() if compiler is None else compiler.batch()
        # Entered first, so that it averages scaled gradients and all ranks see an overflow.
        averaged = self._replicas.batch(self._with_gradients)
        with gradients, averaged, self._session.precision.batch(), compiled:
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
        self.was_left |= not self.finished and self.batches_run != self.length
        self.batch = _NOTHING
        self._waiting.clear()
        if self._batches is not None:
            self._end_loader()

    def _share_of(self, name: str) -> Any:
        return self._replicas.share_of(name, self._loaders[name])

    def _start_loader(self, name: str) -> None:
        unread.settle()
        self.name, self._has_given_a_batch = name, False
        self._session.losses.start_loader(name)
        share = self._share_of(name)
        self._replicas.start_loader(name)
        with torch.enable_grad():
            self._stage.start_loader(name, share)
        self.on_loader_start()
        self._with_gradients = self._stage.needs_gradients
        self._session.follow_components()
        self._replicas.prepare_loader()
        self._batches = self._stage.batches()

    def _end_loader(self) -> None:
        self._batches, self._to_repeat = None, _NOTHING
        unread.settle()
        self._replicas.end_loader(self.name)
        with torch.enable_grad():
            self._stage.end_loader()


class Plan:
    """Loaders up to the last training one, and the rest."""

    def __init__(self, stage: Stage, session: Session, names: list[str], is_limited: bool) -> None:
        training = [index for index, name in enumerate(names, 1) if is_training_loader(name)]
        split = max(training, default=0)
        self.names = names
        self._stage, self._session = stage, session
        self._new_validation = partial(
            LoaderSequence, stage, session, names[split:], idles=is_limited
        )
        self.training = LoaderSequence(stage, session, names[:split], idles=True)
        self.validation = self._new_validation()
        self.interlude: MidEpochValidation | None = None

    def pause_training(self) -> MidEpochValidation:
        self.interlude = MidEpochValidation(self._stage)
        self.interlude.enter_context(self._session.replicas.paused())
        self.interlude.enter_context(self._session.losses.paused())
        self.validation.on_loader_start = self.interlude.note_resets
        return self.interlude

    def resume_training(self, step: int) -> bool:
        """After a validation in the middle of a loader. False if that has stopped the training."""
        assert self.interlude is not None
        self.interlude.close()
        self.interlude = None
        self._session.host.mid_epoch_step = step
        try:
            with torch.enable_grad(), at_step(step):
                stops = self._stage.follow_validation(unfinished=self.training.name)
        finally:
            self._session.host.mid_epoch_step = None
        if self._session.replicas.most(stops):
            return False
        self.validation = self._new_validation()
        return True
