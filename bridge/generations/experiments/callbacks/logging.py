"""The loggers, which in 19.x and 20.x are callbacks."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bridge.descriptions.decisions import Observer
from bridge.errors import UsageError
from bridge.generations.experiments.callback import ExperimentCallback
from bridge.generations.experiments.view import State
from bridge.runtime import signals
from bridge.runtime.loggers.console import ConsoleLine, OwnsNoBar, say
from bridge.runtime.loggers.log_files import LogFileHandler
from bridge.runtime.loggers.tensorboard import close_boards, open_board, write_scalars

LOGGER_NAME = "metrics_logger"
Lines = list[tuple[ConsoleLine, Mapping[str, Any]]]


def chosen(metrics: Mapping[str, Any], names: Iterable[str] | None) -> Mapping[str, Any]:
    return metrics if names is None else {name: metrics[name] for name in names if name in metrics}


def metrics_logger() -> logging.Logger:
    logger = logging.getLogger(LOGGER_NAME)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    return logger


def add_log_file(logger: logging.Logger, path: Path, formatter: logging.Formatter) -> None:
    handler = LogFileHandler(path)
    handler.setFormatter(formatter)
    logger.addHandler(handler)


def close_handlers(logger: logging.Logger | None) -> None:
    while logger is not None and logger.handlers:
        logger.handlers.pop().close()


class MetricsFormatter(logging.Formatter, ABC):
    """Formats a record whose `extra` carries the `runner`, or the `state`."""

    def __init__(self, message_prefix: str) -> None:
        super().__init__(message_prefix + "{message}", style="{")

    @abstractmethod
    def _format_message(self, state: Any, /) -> str: ...

    def format(self, record: Any) -> str:
        record.msg = self._format_message(getattr(record, "runner", None) or record.state)
        return super().format(record)


class ConsoleLogging(ExperimentCallback):
    """A line for each loader of an epoch, on the console and in the log file."""

    def __init__(self) -> None:
        super().__init__(self._order_named("Logging"))
        self.logger: Any = None

    def _console_lines(self, state: Any) -> Lines:
        raise NotImplementedError

    def describe(self) -> Observer:
        return Observer(role="logging")

    def on_epoch_end(self, state: State) -> None:
        self.logger.info("", extra={"runner": state, "state": state})
        for line, metrics in self._console_lines(state):
            line.log_metrics(metrics)

    def on_stage_end(self, state: State) -> None:
        close_handlers(self.logger)

    on_exception = on_stage_end


class ProgressLogging(OwnsNoBar, ExperimentCallback):
    """Shows batch metrics on Lightning's progress bar, and lets Ctrl-C end a run quietly."""

    _timer_prefix: str

    def __init__(
        self, always_show: Sequence[str] | None = None, never_show: Sequence[str] | None = None
    ) -> None:
        super().__init__(self._order_named("Logging"))
        self.always_show = [f"{self._timer_prefix}/_fps"] if always_show is None else always_show
        self.never_show = never_show or []
        if both := set(self.always_show) & set(self.never_show):
            raise UsageError(f"{sorted(both)} cannot be shown both always and never")

    def describe(self) -> Observer:
        return Observer(role="progress")

    def _need_show(self, key: str) -> bool:
        is_wanted = key in self.always_show or not key.startswith(("_base", self._timer_prefix))
        return is_wanted and key not in self.never_show

    def on_batch_end(self, state: State) -> None:
        run = self._run_view(state)
        values = run.batch_metrics.items()
        run.host.show({name: value for name, value in values if self._need_show(name)})

    def on_exception(self, state: State) -> None:
        if isinstance(state.exception, KeyboardInterrupt) and not signals.received():
            say("Early exiting")
            self._run_view(state).end_quietly()


class TensorboardLogging(ExperimentCallback):
    """A run `{loader}_log` for each loader, with `/batch` and `/epoch` curves."""

    def __init__(
        self,
        metric_names: Sequence[str] | None = None,
        log_on_batch_end: bool = True,
        log_on_epoch_end: bool = True,
    ) -> None:
        super().__init__(self._order_named("Logging"))
        if not (log_on_batch_end or log_on_epoch_end):
            raise UsageError("TensorboardLogger is set to log neither batches nor epochs")
        self.metrics_to_log = metric_names
        self.log_on_batch_end, self.log_on_epoch_end = log_on_batch_end, log_on_epoch_end
        self.loggers: dict[str, Any] = {}

    def describe(self) -> Observer:
        return Observer(role="logging")

    def _log_metrics(
        self, metrics: Mapping[str, Any], step: int, mode: str, suffix: str = ""
    ) -> None:
        if mode in self.loggers:
            write_scalars(self.loggers[mode], chosen(metrics, self.metrics_to_log), step, suffix)

    def _open_writer(self, logdir: Any, name: str) -> None:
        if logdir is not None and name not in self.loggers:
            self.loggers[name] = open_board(Path(logdir, f"{name}_log"))

    def _flush_writers(self) -> None:
        for writer in self.loggers.values():
            writer.flush()

    def on_loader_start(self, state: State) -> None:
        self._open_writer(state.logdir, self._run_view(state).loader_name)

    def on_stage_end(self, state: State) -> None:
        close_boards(self.loggers, state.logdir)

    on_exception = on_stage_end
