"""Callbacks that watch a run's pace."""

from bridge.callbacks.timing import Timing
from bridge.generations.runners.callbacks.progress import Profiling, ShowingProgress
from bridge.generations.v22.callback import Callback


class TqdmCallback(ShowingProgress, Callback):
    """Shows every batch metric on Lightning's progress bar, beside the loss."""


class TimerCallback(Timing, Callback):
    """Adds `_timer/*` batch metrics: seconds for data, model and both, and samples a second."""


class ProfilerCallback(Profiling, Callback):
    """Runs torch's profiler over one loader (the first) of one epoch, or its first batches."""
