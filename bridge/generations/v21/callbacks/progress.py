"""Callbacks that watch a run's pace."""

from bridge.callbacks.timing import EPS as EPS
from bridge.callbacks.timing import Timing
from bridge.generations.runners.callbacks.progress import Profiling, ShowingProgress
from bridge.generations.v21.callback import Callback, CallbackNode
from bridge.generations.v21.state import StagedRunnerState


class _OnMaster(Callback):
    def __init__(self, order: int) -> None:
        super().__init__(order, CallbackNode.Master)


class TqdmCallback(ShowingProgress, _OnMaster):
    """Shows every batch metric on Lightning's progress bar, beside the loss."""


class ProfilerCallback(Profiling, _OnMaster):
    """Runs torch's profiler over one loader (the first) of one epoch, or its first batches."""


class TimerCallback(Timing, Callback):
    """Adds `_timer/*` batch metrics: seconds for data, model and both, and samples a second."""

    def on_loader_end(self, runner: StagedRunnerState) -> None:
        self.timer.reset()
