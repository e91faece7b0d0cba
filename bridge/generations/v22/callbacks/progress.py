"""Callbacks that watch a run's pace."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from torch import profiler

from bridge.generations.v22.callback import Callback, CallbackOrder
from bridge.runtime.loggers.console import OwnsNoBar, say
from bridge.utils.timing import TimeManager

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


class TqdmCallback(OwnsNoBar, Callback):
    """Shows every batch metric on Lightning's progress bar, beside the loss."""

    def __init__(self) -> None:
        super().__init__(CallbackOrder.External)

    def on_batch_end(self, runner: IRunner) -> None:
        runner.engine._host.show(runner.batch_metrics)


class TimerCallback(Callback):
    """Adds `_timer/*` batch metrics: seconds for data, model and both, and samples a second."""

    def __init__(self) -> None:
        super().__init__(CallbackOrder.Metric + 1)
        self.timer = TimeManager()

    def on_loader_start(self, runner: IRunner) -> None:
        self.timer.reset()
        for name in ("_timer/batch_time", "_timer/data_time"):
            self.timer.start(name)

    def on_batch_start(self, runner: IRunner) -> None:
        self.timer.stop("_timer/data_time")
        self.timer.start("_timer/model_time")

    def on_batch_end(self, runner: IRunner) -> None:
        for name in ("_timer/model_time", "_timer/batch_time"):
            self.timer.stop(name)
        rate = runner.batch_size / (self.timer.elapsed["_timer/batch_time"] + 1e-8)
        runner.batch_metrics.update({**self.timer.elapsed, "_timer/_fps": rate})
        TimerCallback.on_loader_start(self, runner)


class ProfilerCallback(Callback):
    """Runs torch's profiler over one loader (the first) of one epoch, or its first batches."""

    def __init__(
        self,
        loader_key: str | None = None,
        epoch: int = 1,
        num_batches: int | None = None,
        profiler_kwargs: Mapping[str, Any] | None = None,
        tensorboard_path: str | None = None,
        export_chrome_trace_path: str | None = None,
        export_stacks_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(CallbackOrder.Internal)
        self.loader_key, self.epoch, self.num_batches = loader_key, epoch, num_batches
        self.profiler_kwargs = dict(profiler_kwargs or {})
        if tensorboard_path is not None:
            handler = profiler.tensorboard_trace_handler(tensorboard_path)
            self.profiler_kwargs.setdefault("on_trace_ready", handler)
        self.export_chrome_trace_path = export_chrome_trace_path
        self.export_stacks_kwargs = export_stacks_kwargs
        self.profiler: profiler.profile | None = None
        self.stats: Any = None

    def on_loader_start(self, runner: IRunner) -> None:
        wanted = self.loader_key or next(iter(runner.loaders))
        if (runner.loader_key, self._steps_taken(runner, "epoch")) == (wanted, self.epoch):
            self.profiler = profiler.profile(**self.profiler_kwargs)
            self.profiler.start()

    def on_batch_end(self, runner: IRunner) -> None:
        if self.profiler is not None:
            self.profiler.step()
            if runner.loader_batch_step == self.num_batches:
                self.on_loader_end(runner)

    def on_loader_end(self, runner: IRunner) -> None:
        finished, self.profiler = self.profiler, None
        if finished is None:
            return
        finished.stop()
        if self.export_chrome_trace_path is not None:
            finished.export_chrome_trace(self.export_chrome_trace_path)
        if self.export_stacks_kwargs is not None:
            finished.export_stacks(**self.export_stacks_kwargs)
        self.stats = finished.key_averages()
        say(self.stats.table(sort_by="cpu_time_total", row_limit=100))

    def on_exception(self, runner: IRunner) -> None:
        if self.profiler is not None:
            self.profiler.stop()
            self.profiler = None
