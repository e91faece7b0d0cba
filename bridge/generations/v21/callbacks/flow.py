"""Callbacks that decide which loaders, batches and other callbacks run."""

from collections.abc import Callable, Mapping, Sequence

from bridge.callbacks.loaders import Checking, Overfitting
from bridge.generations.runners.callbacks.flow import PeriodicLoaders, Switching
from bridge.generations.v21.callback import Callback, CallbackWrapper
from bridge.generations.v21.state import StagedRunnerState

Loaders = str | Sequence[str] | Mapping[str, int | Sequence[int]]
Filter = Callable[[str, int, str], bool]


class ControlFlowCallback(Switching, CallbackWrapper):
    """Turns a callback on and off for loaders and epochs. A stage's own events always pass."""


class PeriodicLoaderCallback(PeriodicLoaders, Callback):
    """Runs a loader only in the stage's epochs that its period divides, given as `name=period`."""

    def __init__(
        self, valid_loader_key: str, valid_metric_key: str, minimize: bool = True, **kwargs: int
    ) -> None:
        super().__init__(valid_loader_key, valid_metric_key, minimize, **kwargs)
        self.valid_loader, self.valid_metric = valid_loader_key, valid_metric_key

    def on_stage_start(self, runner: StagedRunnerState) -> None:
        self._begin_stage(runner)


class BatchOverfitCallback(Overfitting, Callback):
    """Repeats each loader's first batch, or its first `name=count` batches, for a whole epoch."""


class CheckRunCallback(Checking, Callback):
    """Cuts each stage down to a few batches of a few epochs."""
