"""The loggers of 19.x, which are callbacks."""

from __future__ import annotations

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from torch.utils.tensorboard import SummaryWriter

from bridge.base.numbers import numeric_items
from bridge.base.ranks import is_main_process
from bridge.errors import UsageError
from bridge.generations.v19.callback import CallbackOrder, LoggerCallback
from bridge.generations.v19.release import quirks
from bridge.runtime import signals
from bridge.runtime.loggers.console import ConsoleLine, OwnsNoBar, say
from bridge.runtime.loggers.log_files import LogFileHandler
from bridge.runtime.loggers.tensorboard import close_boards, open_board, write_scalars
from bridge.utils.unread import as_they_are, subset

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


def _cell(name: str, value: float) -> str:
    return f"{name}={value:{quirks().small_number_format if value < 1e-4 else '.4f'}}"


def _epoch_lines(state: RunnerState) -> list[tuple[ConsoleLine, Mapping[str, float]]]:
    first = quirks().first_epoch_number
    position = f"{state.stage_epoch + first}/{state.num_epochs} * Epoch {state.epoch + first}"
    return [
        (ConsoleLine(f"{position} ({loader}):", _cell), numeric_items(metrics))
        for loader, metrics in state.metrics.epoch_values.items()
    ]


class MetricsFormatter(logging.Formatter, ABC):
    """Formats a record that carries the state as `extra={"state": state}`."""

    def __init__(self, message_prefix: str) -> None:
        super().__init__(message_prefix + "{message}", style="{")

    @abstractmethod
    def _format_message(self, state: RunnerState) -> str: ...

    def format(self, record: Any) -> str:
        record.msg = self._format_message(record.state)
        return super().format(record)


class TxtMetricsFormatter(MetricsFormatter):
    """The entries of `log.txt`: the time, then a line for each loader."""

    def __init__(self) -> None:
        super().__init__("[{asctime}] ")

    def _format_message(self, state: RunnerState) -> str:
        return "".join(f"\n{line.text(metrics)}" for line, metrics in _epoch_lines(state))


class JsonMetricsFormatter(MetricsFormatter):
    """An epoch as JSON, with Catalyst's spelling of its first key."""

    def __init__(self) -> None:
        super().__init__("")

    def _format_message(self, state: RunnerState) -> str:
        entry = {"metirics": state.metrics.epoch_values, "epoch": state.epoch}
        return json.dumps(
            entry | {"time": datetime.now().isoformat()}, indent=1, ensure_ascii=False
        )


def _logger_order() -> int:
    """Listed among the callbacks, a logger once had to come after the metrics by its order."""
    return CallbackOrder.Logger if quirks().state_owns_loggers else CallbackOrder.Internal


class ConsoleLogger(LoggerCallback):
    """A line for each loader of an epoch, on the console and, with the timers, in `log.txt`."""

    def __init__(self) -> None:
        super().__init__(_logger_order())
        self.logger: Any = None

    @staticmethod
    def _get_logger(logdir: Any) -> logging.Logger:
        logger = logging.getLogger("metrics_logger")
        logger.setLevel(logging.INFO)
        logger.propagate = False
        if logdir is not None and is_main_process():
            handler = LogFileHandler(logdir / quirks().log_file)
            handler.setFormatter(TxtMetricsFormatter())
            logger.addHandler(handler)
        return logger

    def on_stage_start(self, state: RunnerState) -> None:
        self.logger = self._get_logger(state.logdir)

    def on_epoch_end(self, state: RunnerState) -> None:
        self.logger.info("", extra={"state": state})
        for line, metrics in _epoch_lines(state):
            line.log_metrics({k: it for k, it in metrics.items() if not k.startswith("_timers/")})

    def on_stage_end(self, state: RunnerState) -> None:
        while self.logger is not None and self.logger.handlers:
            self.logger.handlers.pop().close()

    on_exception = on_stage_end


class VerboseLogger(OwnsNoBar, LoggerCallback):
    """Shows batch metrics on Lightning's progress bar, and lets Ctrl-C end a run quietly."""

    def __init__(
        self, always_show: Sequence[str] | None = None, never_show: Sequence[str] | None = None
    ) -> None:
        super().__init__(_logger_order())
        self.always_show = ["_timers/_fps"] if always_show is None else always_show
        self.never_show = never_show or []
        if both := set(self.always_show) & set(self.never_show):
            raise UsageError(f"{sorted(both)} cannot be shown both always and never")

    def _need_show(self, key: str) -> bool:
        is_wanted = key in self.always_show or not key.startswith(("_base", "_timers"))
        return is_wanted and key not in self.never_show

    def on_batch_end(self, state: RunnerState) -> None:
        values = as_they_are(state.metrics.batch_values)
        state._host.show({name: value for name, value in values if self._need_show(name)})

    def on_exception(self, state: RunnerState) -> None:
        if isinstance(state.exception, KeyboardInterrupt) and not signals.received():
            say("Interrupted")
            state.need_reraise_exception = False


class TensorboardLogger(LoggerCallback):
    """A run `{loader}_log` for each loader, with `/batch` and `/epoch` curves."""

    def __init__(
        self,
        metric_names: Sequence[str] | None = None,
        log_on_batch_end: bool = True,
        log_on_epoch_end: bool = True,
    ) -> None:
        super().__init__(_logger_order())
        if not (log_on_batch_end or log_on_epoch_end):
            raise UsageError("TensorboardLogger is set to log neither batches nor epochs")
        self.metrics_to_log = metric_names
        self.log_on_batch_end, self.log_on_epoch_end = log_on_batch_end, log_on_epoch_end
        self.loggers: dict[str, SummaryWriter] = {}

    def _log_metrics(
        self, metrics: Mapping[str, Any], step: int, mode: str, suffix: str = ""
    ) -> None:
        if self.metrics_to_log is not None:
            metrics = subset(metrics, self.metrics_to_log)
        if mode in self.loggers:
            write_scalars(self.loggers[mode], metrics, step, suffix)

    def on_loader_start(self, state: RunnerState) -> None:
        if state.logdir is not None and state.loader_name not in self.loggers:
            self.loggers[state.loader_name] = open_board(state.logdir / f"{state.loader_name}_log")

    def on_batch_end(self, state: RunnerState) -> None:
        if self.log_on_batch_end and state._host.keeps_curves:
            self._log_metrics(state.metrics.batch_values, state.step, state.loader_name, "/batch")

    def on_loader_end(self, state: RunnerState) -> None:
        loader = state.loader_name
        if self.log_on_epoch_end and state._host.keeps_curves:
            epoch = state.epoch + quirks().first_epoch_number
            self._log_metrics(state.metrics.epoch_values[loader], epoch, loader, "/epoch")
        for board in self.loggers.values():
            board.flush()

    def on_stage_end(self, state: RunnerState) -> None:
        close_boards(self.loggers, state.logdir)

    on_exception = on_stage_end


class RaiseExceptionCallback(LoggerCallback):
    """The last to hear of an exception: raises it, unless `need_reraise_exception` is cleared."""

    def __init__(self) -> None:
        super().__init__(CallbackOrder.Other + 1)

    def on_exception(self, state: RunnerState) -> None:
        if state.exception is not None and state.need_reraise_exception:
            raise state.exception
