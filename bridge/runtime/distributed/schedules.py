"""Runs a scheduler that was sized for a whole loader to its end on a rank's shorter share."""

import contextlib
import functools
import inspect
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from torch import distributed as dist
from torch.optim.lr_scheduler import ChainedScheduler, LRScheduler, ReduceLROnPlateau
from torch.utils.data import DataLoader

from bridge.contrib.schedulers import OneCycleLRWithWarmup
from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.components import members_of
from bridge.runtime.distributed.networks import live_instances
from bridge.runtime.distributed.sizing import Sizing, sizing_of
from bridge.runtime.stage import Stage

_LENGTHS = ("total_steps", "T_max", "total_iters", "num_steps")
_STATE_ATTRIBUTES = ("optimizer", "last_epoch", "T_cur", "base_lrs", *internals.SCHEDULER_COUNTERS)


@dataclass
class _Pace:
    period: int
    """The number of batches per scheduler step, as under gradient accumulation."""
    counts_whole_loader: bool
    steps_in_loader: int = 0


class SchedulerPacing:
    """Steps such a scheduler once more for each batch that another rank has run."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._paces: dict[Any, _Pace] = {}
        self._schedulers: list[Any] = []
        self._whole = self._share = self._batches = 0

    def start_loader(self, whole: int | None, share: int | None) -> None:
        """Take the lengths of a training loader and of this rank's share of it."""
        self._whole, self._share, self._batches = whole or 0, share or 0, 0
        self._schedulers = self._outermost_schedulers() if self._whole > self._share else []
        for pace in self._paces.values():
            pace.steps_in_loader = 0

    def _outermost_schedulers(self) -> list[Any]:
        found = {id(member): member for member in members_of(self._stage.scheduler)}
        found |= {id(instance): instance for instance in live_instances(LRScheduler)}
        inner = {id(member) for outer in found.values() for member in _schedulers_in(outer)}
        counting = (scheduler for key, scheduler in found.items() if key not in inner)
        return [scheduler for scheduler in counting if not isinstance(scheduler, ReduceLROnPlateau)]

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        before = [_position(scheduler) for scheduler in self._schedulers]
        yield
        self._batches += 1
        for scheduler, position in zip(self._schedulers, before, strict=True):
            if position is not None and _position(scheduler) == position + 1:
                self._catch_up(scheduler)

    def _catch_up(self, scheduler: Any) -> None:
        if scheduler not in self._paces:
            self._paces[scheduler] = _Pace(self._batches, self._counts_whole_loader(scheduler))
        if not (pace := self._paces[scheduler]).counts_whole_loader:
            return
        is_last = self._batches + pace.period > self._share
        run_by_all = self._whole if is_last else self._batches * dist.get_world_size()
        pace.steps_in_loader += 1
        while pace.steps_in_loader < min(run_by_all, self._whole) // pace.period:
            scheduler.step()
            pace.steps_in_loader += 1

    def _counts_whole_loader(self, scheduler: Any) -> bool:
        period, name = self._batches, type(scheduler).__name__
        is_stretched = isinstance(scheduler, OneCycleLRWithWarmup) and scheduler.is_stretched
        if is_stretched or (period > 1 and period >= self._share):
            return False
        whole_run, short_run = (self._steps_in_run(length) for length in (self._whole, self._share))
        # A chain has no lengths of its own.
        own = [] if isinstance(scheduler, ChainedScheduler) else [scheduler]
        sizing = max(map(sizing_of, [*own, *_schedulers_in(scheduler)]))
        if getattr(scheduler, "total_steps", None) in short_run - whole_run:
            return False
        if sizing is Sizing.WRITTEN:  # only the exact length of the whole run is no coincidence
            fits = any(getattr(scheduler, key, None) in whole_run - short_run for key in _LENGTHS)
        else:
            fits = sizing is Sizing.FROM_DATA or self._has_numbers_that_fit(scheduler)
        counts = f"{self._whole} batches an epoch, of which a rank runs {self._share}"
        if fits:
            verb = "is" if sizing is Sizing.FROM_DATA else "seems"
            notify(f"{name} {verb} sized for {counts}, so it also steps for the other ranks'")
        else:
            notify(
                f"{name} steps for a rank's own batches only, since nothing shows that it is sized "
                f"for {counts}; if it is, compute its arguments from `len(loader)`"
            )
        return fits

    def _steps_in_run(self, batches: int) -> set[int]:
        return _steps(batches, self._batches, int(self._stage.num_epochs))

    def _has_numbers_that_fit(self, scheduler: Any) -> bool:
        """Whether its lengths are whole epochs of the loader, and do not fit the shorter run."""
        numbers = set(_numbers_in(scheduler))
        totals = numbers | {one + other for one, other in itertools.combinations(numbers, 2)}
        whole_run, short_run = (self._steps_in_run(length) for length in (self._whole, self._share))
        per_epoch = _steps(self._whole, self._batches, 1) - {0, 1}
        return bool(numbers & (whole_run - short_run)) or (
            not numbers & short_run
            and (
                any(total + offset in whole_run for total in totals for offset in (-1, 0, 1))
                or any(number % length == 0 for number in numbers for length in per_epoch)
            )
        )


def _steps(batches: int, period: int, epochs: int) -> set[int]:
    """Return the run's number of steps, for each way in which a script may round it."""
    per_epoch = batches / period
    return {math.floor(per_epoch) * epochs, math.ceil(per_epoch) * epochs, int(per_epoch * epochs)}


def _schedulers_in(scheduler: Any) -> list[Any]:
    values = getattr(scheduler, "__dict__", {}).values()
    members = (
        member
        for value in values
        for member in (value if isinstance(value, list | tuple) else [value])
    )
    return [member for member in members if isinstance(member, LRScheduler)]


def _position(scheduler: Any) -> Any:
    """Return a scheduler's step count. A chain has none, so that of a member is used."""
    counters = (
        getattr(member, "last_epoch", None) for member in (scheduler, *_schedulers_in(scheduler))
    )
    return next((counter for counter in counters if counter is not None), None)


def _numbers_in(value: Any, depth: int = 6) -> Iterator[int]:
    """Yield the integers above 1 in a scheduler's settings and in the functions that it calls."""
    if isinstance(value, int | float):
        if value >= 2 and float(value).is_integer():
            yield int(value)
    elif isinstance(value, DataLoader):
        with contextlib.suppress(TypeError):
            yield len(value)
    elif depth:
        for part in _parts_of(value):
            yield from _numbers_in(part, depth - 1)


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, FunctionType):
        used = inspect.getclosurevars(value)
        held = [*used.nonlocals.values(), *used.globals.values()]
        owners = [getattr(owner, "__dict__", {}) for owner in held if not inspect.ismodule(owner)]
        read = [
            owner[name] for owner in owners for name in value.__code__.co_names if name in owner
        ]
        return [*held, *read, *(value.__defaults__ or ()), *value.__code__.co_consts]
    if inspect.ismethod(value):
        return [value.__func__, vars(value.__self__)]
    is_schedule = hasattr(value, "last_epoch") or (callable(value) and not inspect.isclass(value))
    attributes = getattr(value, "__dict__", {}) if is_schedule else {}
    return [attribute for name, attribute in attributes.items() if name not in _STATE_ATTRIBUTES]
