"""Callbacks that watch a run's pace."""

from typing import Any

from bridge.generations.v21.callback import Callback, CallbackNode, CallbackOrder
from bridge.generations.v22.callbacks import progress as v22

EPS = 1e-8


class _OnMaster(Callback):
    def __init__(self, order: int) -> None:
        super().__init__(order, CallbackNode.Master)


class TqdmCallback(v22.TqdmCallback, _OnMaster):
    """Shows every batch metric on Lightning's progress bar, beside the loss."""


class ProfilerCallback(v22.ProfilerCallback, _OnMaster):
    """Runs torch's profiler over one loader (the first) of one epoch, or its first batches."""


class TimerCallback(v22.TimerCallback, Callback):
    """Adds `_timer/*` batch metrics: seconds for data, model and both, and samples a second."""

    def __init__(self) -> None:
        super().__init__()
        self.order = CallbackOrder.Metric + 1

    def on_loader_end(self, runner: Any) -> None:
        self.timer.reset()
