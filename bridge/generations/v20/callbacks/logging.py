"""The loggers of 20.x, which are callbacks."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from bridge.base.numbers import numeric_items
from bridge.errors import UsageError
from bridge.generations.v20.callback import Callback, CallbackNode, release_order
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import metrics_of
from bridge.notices import notify
from bridge.runtime import signals
from bridge.runtime.loggers.console import ConsoleLine, OwnsNoBar, say
from bridge.runtime.loggers.log_files import LogFileHandler
from bridge.runtime.loggers.tables import MetricTable
from bridge.runtime.loggers.tensorboard import close_boards, open_board, write_scalars
from bridge.utils.unread import as_they_are, subset

_NO_LOADER = "_base"


def _by_loader(runner: Any) -> dict[str, dict[str, Any]]:
    metrics, names = runner.epoch_metrics, tuple(runner.loaders)
    others = {name: value for name, value in metrics.items() if not name.startswith(names)}
    return ({_NO_LOADER: others} if others else {}) | {it: metrics_of(metrics, it) for it in names}


def _cell(name: str, value: float) -> str:
    return f"{name}={value:{'1.3e' if value < 1e-4 else '.4f'}}"


def _epoch_lines(runner: Any) -> list[tuple[ConsoleLine, Mapping[str, Any]]]:
    position = f"{runner.epoch}/{runner.num_epochs} * Epoch {runner.global_epoch}"
    by_loader = _by_loader(runner).items()
    return [(ConsoleLine(f"{position} ({loader}):", _cell), it) for loader, it in by_loader]


class MetricsFormatter(logging.Formatter, ABC):
    """Formats a record whose `extra` carries the `runner`, or the `state`."""

    def __init__(self, message_prefix: str) -> None:
        super().__init__(message_prefix + "{message}", style="{")

    @abstractmethod
    def _format_message(self, runner: Any) -> str: ...

    def format(self, record: Any) -> str:
        record.msg = self._format_message(getattr(record, "runner", None) or record.state)
        return super().format(record)


class TxtMetricsFormatter(MetricsFormatter):
    """The entries of `log.txt`: the time, then a line for each loader."""

    def __init__(self) -> None:
        super().__init__("[{asctime}] ")

    def _format_message(self, runner: Any) -> str:
        return "\n".join(["", *(line.text(metrics) for line, metrics in _epoch_lines(runner))])


class JsonMetricsFormatter(MetricsFormatter):
    """An epoch as JSON, with Catalyst's spelling of its first key."""

    def __init__(self) -> None:
        super().__init__("")

    def _format_message(self, runner: Any) -> str:
        entry = {"metirics": numeric_items(runner.epoch_metrics), "epoch": runner.global_epoch}
        return json.dumps(entry | {"time": datetime.now().isoformat()}, indent=1)


class ILoggerCallback(Callback):
    """Marks a callback that reports metrics."""


class ConsoleLogger(ILoggerCallback):
    """A line for each loader of an epoch, on the console and in `log.txt`."""

    def __init__(self) -> None:
        super().__init__(release_order("logging"), CallbackNode.master)
        self.logger: Any = None

    def on_stage_start(self, runner: Any) -> None:
        self.logger = logging.getLogger("metrics_logger")
        self.logger.setLevel(logging.INFO)
        self.logger.propagate = False
        ConsoleLogger.on_stage_end(self, runner)
        if runner.logdir is not None:
            handler = LogFileHandler(runner.logdir / "log.txt")
            handler.setFormatter(TxtMetricsFormatter())
            self.logger.addHandler(handler)

    def on_epoch_end(self, runner: Any) -> None:
        self.logger.info("", extra={"runner": runner, "state": runner})
        for line, metrics in _epoch_lines(runner):
            line.log_metrics(metrics)

    def on_stage_end(self, runner: Any) -> None:
        while self.logger is not None and self.logger.handlers:
            self.logger.handlers.pop().close()

    on_exception = on_stage_end


class VerboseLogger(OwnsNoBar, ILoggerCallback):
    """Shows batch metrics on Lightning's progress bar, and lets Ctrl-C end a run quietly."""

    def __init__(
        self, always_show: Sequence[str] | None = None, never_show: Sequence[str] | None = None
    ) -> None:
        super().__init__(release_order("logging"), CallbackNode.master)
        self.always_show = ["_timer/_fps"] if always_show is None else always_show
        self.never_show = never_show or []
        if both := set(self.always_show) & set(self.never_show):
            raise UsageError(f"{sorted(both)} cannot be shown both always and never")

    def _need_show(self, key: str) -> bool:
        is_wanted = key in self.always_show or not key.startswith(("_base", "_timer"))
        return is_wanted and key not in self.never_show

    def on_batch_end(self, runner: Any) -> None:
        metrics = as_they_are(runner.batch_metrics)
        runner._host.show({name: value for name, value in metrics if self._need_show(name)})

    def on_exception(self, runner: Any) -> None:
        if isinstance(runner.exception, KeyboardInterrupt) and not signals.received():
            say("Interrupted")
            runner.need_exception_reraise = False


def _chosen(metrics: Mapping[str, Any], names: Sequence[str] | None) -> Mapping[str, Any]:
    return metrics if names is None else subset(metrics, names)


class TensorboardLogger(ILoggerCallback):
    """A run `{loader}_log` with `/batch` and `/epoch` curves for each loader, and `_base_log`."""

    def __init__(
        self,
        metric_names: Sequence[str] | None = None,
        log_on_batch_end: bool = True,
        log_on_epoch_end: bool = True,
    ) -> None:
        super().__init__(release_order("logging"), CallbackNode.master)
        if not (log_on_batch_end or log_on_epoch_end):
            raise UsageError("TensorboardLogger is set to log neither batches nor epochs")
        self.metrics_to_log = metric_names
        self.log_on_batch_end, self.log_on_epoch_end = log_on_batch_end, log_on_epoch_end
        self.loggers: dict[str, Any] = {}
        self.__logdir: Any = None

    def _log_metrics(
        self, metrics: Mapping[str, Any], step: int, mode: str, suffix: str = ""
    ) -> None:
        if mode in self.loggers:
            write_scalars(self.loggers[mode], _chosen(metrics, self.metrics_to_log), step, suffix)

    def __open(self, runner: Any, name: str) -> None:
        if runner.logdir is not None and name not in self.loggers:
            self.loggers[name] = open_board(Path(runner.logdir, f"{name}_log"))

    def on_stage_start(self, runner: Any) -> None:
        if runner.logdir is None:
            notify("TensorboardLogger writes nothing without a logdir")
        if self.__logdir not in (None, runner.logdir):
            self.loggers.clear()
        self.__logdir = runner.logdir
        self.__open(runner, _NO_LOADER)

    def on_loader_start(self, runner: Any) -> None:
        self.__open(runner, runner.loader_key)

    def on_batch_end(self, runner: Any) -> None:
        if self.log_on_batch_end and runner._host.keeps_curves:
            step = runner.global_sample_step if quirks().counts_real_samples else runner.global_step
            self._log_metrics(runner.batch_metrics, step, runner.loader_key, "/batch")

    def on_epoch_end(self, runner: Any) -> None:
        for loader, metrics in _by_loader(runner).items() if self.log_on_epoch_end else ():
            self._log_metrics(metrics, runner.global_epoch, loader, "/epoch")
        for board in self.loggers.values():
            board.flush()

    def on_stage_end(self, runner: Any) -> None:
        close_boards(self.loggers, runner.logdir)

    on_exception = on_stage_end


class CSVLogger(ILoggerCallback):
    """A row for each epoch in `{loader}_log/logs.csv`."""

    def __init__(self, metric_names: Sequence[str] | None = None) -> None:
        super().__init__(release_order("logging"), CallbackNode.master)
        self.metrics_to_log = metric_names
        self.loggers: dict[Path, MetricTable] = {}

    def on_stage_start(self, runner: Any) -> None:
        if runner.logdir is None:
            notify("CSVLogger writes nothing without a logdir")

    def on_epoch_end(self, runner: Any) -> None:
        for loader in runner.loaders if runner.logdir is not None else ():
            path = Path(runner.logdir, f"{loader}_log", "logs.csv")
            metrics = _chosen(metrics_of(runner.epoch_metrics, loader), self.metrics_to_log)
            self.loggers.setdefault(path, MetricTable(path)).log_metrics(
                metrics, runner.global_epoch
            )
