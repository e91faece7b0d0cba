"""The base of every 19.x callback."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


class CallbackOrder(IntEnum):
    """Callbacks run from the lowest order to the highest; any integer will do."""

    Unknown = -100
    Internal = 0
    Criterion = 20
    Optimizer = 40
    Scheduler = 60
    Metric = 80
    External = 100
    Logger = 100
    Other = 200


class Callback:
    """Receives the run's state at each event. Releases that sort nothing need no `order`."""

    def __init__(self, order: int = CallbackOrder.Unknown) -> None:
        self.order = order

    def on_stage_start(self, state: RunnerState) -> None: ...
    def on_epoch_start(self, state: RunnerState) -> None: ...
    def on_loader_start(self, state: RunnerState) -> None: ...
    def on_batch_start(self, state: RunnerState) -> None: ...
    def on_batch_end(self, state: RunnerState) -> None: ...
    def on_loader_end(self, state: RunnerState) -> None: ...
    def on_epoch_end(self, state: RunnerState) -> None: ...
    def on_stage_end(self, state: RunnerState) -> None: ...
    def on_exception(self, state: RunnerState) -> None: ...


class MasterOnlyCallback(Callback):
    """Of several processes, only the first has it."""


class LoggerCallback(MasterOnlyCallback):
    """Runs before all other callbacks at a start, and after them at an end or an exception."""

    def __init__(self, order: int | None = None) -> None:
        super().__init__(CallbackOrder.Internal if order is None else order)


def take_from_state(callback: Callback, state: RunnerState, names: list[str]) -> None:
    """Let fields of the state, and so command-line arguments, replace a callback's own settings."""
    for name in names:
        if getattr(state, name, None) is not None:
            setattr(callback, name, getattr(state, name))
