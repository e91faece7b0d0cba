"""Callbacks that change the learning rate."""

from bridge.callbacks.rates import RateSweep
from bridge.generations.runners.callbacks.scheduler import RateUpdating, SchedulerStepping
from bridge.generations.v21.callback import Callback, ISchedulerCallback
from bridge.generations.v21.state import StagedRunnerState


class SchedulerCallback(SchedulerStepping, ISchedulerCallback):
    """Steps a scheduler after each epoch or training batch, and reports the new rate."""

    def on_stage_start(self, runner: StagedRunnerState) -> None:
        self._begin_stage(runner)


class ILRUpdater(RateUpdating, Callback):
    """Sets the rate from `calc_lr` at the start of a training loader and after each batch."""

    def on_stage_start(self, runner: StagedRunnerState) -> None:
        self._begin_stage(runner)


class LRFinder(RateSweep, ILRUpdater):
    """Raises the rate batch by batch up to `final_lr`, then interrupts the run."""

    _end_of_sweep = KeyboardInterrupt
