"""Stepping a project's schedulers through the batches and epochs that a rehearsal leaves out."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from bridge.verification.trace import RateChange

_MOST_STEPS_AFTER_THE_CUT = 10**6


@dataclass
class Schedule:
    """Anything that moves the rate."""

    step: Callable[[], Any]
    state: Callable[[], str]


def schedules_of(schedulers: Sequence[Any]) -> list[Schedule]:
    return [
        Schedule(scheduler.step, lambda scheduler=scheduler: repr(scheduler.state_dict()))  # type: ignore[misc]
        for scheduler in schedulers
        if hasattr(scheduler, "state_dict") and not isinstance(scheduler, ReduceLROnPlateau)
    ]


class FastForward:
    """Sees which schedules move in a loader's first batches, and goes on at that pace."""

    def __init__(
        self, schedules: list[Schedule], optimizers: Sequence[Optimizer], curve: list[RateChange]
    ) -> None:
        self._schedules, self._optimizers, self._curve = schedules, optimizers, curve
        self._states = self._at_first = self._look()
        self._moves = [0] * len(schedules)
        self._training_pace = [0.0] * len(schedules)

    @property
    def follows_batches(self) -> bool:
        return any(self._training_pace)

    def watch(self, index: int) -> None:
        """Before each of a loader's first batches, counted from 0."""
        before, self._states = self._states, self._look()
        moved = map(str.__ne__, before, self._states)
        self._moves = [
            count + new if index else 0 for count, new in zip(self._moves, moved, strict=True)
        ]

    def skip(self, epoch: int, batches: range, watched: int, trains: bool) -> None:
        pace = [moves / watched for moves in self._moves]
        self._training_pace = pace if trains else self._training_pace
        self._run(epoch, batches, pace, records=trains)

    def run_out(self, epochs: range, batches: int) -> None:
        """Schedules that have moved, but not with the batches, move once an epoch."""
        pace, states = self._training_pace, zip(self._at_first, self._look(), strict=True)
        by_epoch = [
            first != now and not speed for (first, now), speed in zip(states, pace, strict=True)
        ]
        for epoch in epochs[: _MOST_STEPS_AFTER_THE_CUT // (batches if any(pace) else 1)]:
            self._run(epoch, range(1, batches + 1), pace, records=True)
            self._run(epoch, range(1), by_epoch, records=False)

    def _run(self, epoch: int, batches: range, pace: Sequence[float], records: bool) -> None:
        # A schedule may want an argument, or refuse to go past its end; the rates then show that.
        with warnings.catch_warnings(), contextlib.suppress(TypeError, ValueError):
            warnings.simplefilter("ignore")
            groups = [group for optimizer in self._optimizers for group in optimizer.param_groups]
            trained = [
                group for group in groups if any(weight.requires_grad for weight in group["params"])
            ]
            for count, batch in enumerate(batches if any(pace) else batches[:1]):
                if records:
                    self._record(epoch, batch, [float(group["lr"]) for group in trained])
                for schedule, speed in zip(self._schedules, pace, strict=True):
                    if int((count + 1) * speed + 1e-9) > int(count * speed + 1e-9):
                        schedule.step()

    def _record(self, epoch: int, batch: int, rates: list[float]) -> None:
        extremes = min(rates), max(rates)
        if not self._curve or self._curve[-1][2:] != extremes:
            self._curve.append(RateChange(epoch, batch, *extremes))

    def _look(self) -> list[str]:
        return [schedule.state() for schedule in self._schedules]
