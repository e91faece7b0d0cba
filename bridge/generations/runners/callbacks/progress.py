"""Callbacks that watch a run's pace."""

from collections.abc import Mapping
from typing import Any

from torch import profiler

from bridge.descriptions.decisions import Observer
from bridge.generations.runners.callback import RunnerCallback
from bridge.generations.runners.state import RunnerState
from bridge.runtime.loggers.console import OwnsNoBar, say


class ShowingProgress(OwnsNoBar, RunnerCallback):
    """Shows every batch metric on Lightning's progress bar, beside the loss."""

    def __init__(self) -> None:
        super().__init__(self._order_named("External"))

    def describe(self) -> Observer:
        return Observer(role="progress")

    def on_batch_end(self, runner: RunnerState) -> None:
        self._run_view(runner).host.show(runner.batch_metrics)


class Profiling(RunnerCallback):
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
        super().__init__(self._order_named("Internal"))
        self.loader_key, self.epoch, self.num_batches = loader_key, epoch, num_batches
        self.profiler_kwargs = dict(profiler_kwargs or {})
        if tensorboard_path is not None:
            handler = profiler.tensorboard_trace_handler(tensorboard_path)
            self.profiler_kwargs.setdefault("on_trace_ready", handler)
        self.export_chrome_trace_path = export_chrome_trace_path
        self.export_stacks_kwargs = export_stacks_kwargs
        self.profiler: profiler.profile | None = None
        self.stats: Any = None

    def describe(self) -> Observer:
        return Observer(role="profiling")

    def on_loader_start(self, runner: RunnerState) -> None:
        run = self._run_view(runner)
        wanted = self.loader_key or next(iter(run.loaders), run.loader_name)
        if (run.loader_name, run.epoch) == (wanted, self.epoch):
            self.profiler = profiler.profile(**self.profiler_kwargs)
            self.profiler.start()

    def on_batch_end(self, runner: RunnerState) -> None:
        if self.profiler is not None:
            self.profiler.step()
            if self.profiler.step_num == self.num_batches:
                self.on_loader_end(runner)

    def on_loader_end(self, runner: RunnerState) -> None:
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

    def on_exception(self, runner: RunnerState) -> None:
        if self.profiler is not None:
            self.profiler.stop()
            self.profiler = None
