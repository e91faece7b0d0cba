"""How long a batch's data and its model take."""

from typing import Any, Protocol

from bridge.callbacks.base import BaseCallback
from bridge.descriptions.decisions import Observer
from bridge.utils.timing import TimeManager

EPS = 1e-8


class _HasBatch(Protocol):
    batch_size: int
    batch_metrics: dict[str, Any]


class Timing(BaseCallback):
    """Adds `_timer/*` batch metrics: seconds for data, model and both, and samples a second."""

    def __init__(self) -> None:
        super().__init__(self._order_named("Metric") + 1)
        self.timer = TimeManager()

    def describe(self) -> Observer:
        return Observer(role="timing")

    def on_loader_start(self, runner: _HasBatch) -> None:
        self.__restart()

    def on_batch_start(self, runner: _HasBatch) -> None:
        self.timer.stop("_timer/data_time")
        self.timer.start("_timer/model_time")

    def on_batch_end(self, runner: _HasBatch) -> None:
        self.timer.stop("_timer/model_time")
        self.timer.stop("_timer/batch_time")
        speed = runner.batch_size / (self.timer.elapsed["_timer/batch_time"] + EPS)
        runner.batch_metrics.update({**self.timer.elapsed, "_timer/_fps": speed})
        self.__restart()

    def __restart(self) -> None:
        self.timer.reset()
        self.timer.start("_timer/batch_time")
        self.timer.start("_timer/data_time")
