"""The loggers of 19.x, which are callbacks."""

import json
import logging
from datetime import datetime
from pathlib import Path
from typing import Any

from bridge.base.numbers import numeric_items
from bridge.base.ranks import is_main_process
from bridge.callbacks.view import host_of
from bridge.descriptions.decisions import Observer
from bridge.generations.experiments.callbacks import logging as shared
from bridge.generations.experiments.callbacks.logging import MetricsFormatter
from bridge.generations.v19.callback import CallbackOrder, LoggerCallback
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState
from bridge.runtime.loggers.console import ConsoleLine


def _cell(name: str, value: float) -> str:
    return f"{name}={value:{quirks().small_number_format if value < 1e-4 else '.4f'}}"


def _logged(state: RunnerState, counter: str) -> int:
    return getattr(state, f"{counter}_log" if quirks().first_epoch_number else counter)


def _epoch_lines(state: RunnerState, hidden: tuple[str, ...] = ()) -> shared.Lines:
    epoch, total = _logged(state, "stage_epoch"), _logged(state, "epoch")
    lines: shared.Lines = []
    for loader, metrics in state.metrics.epoch_values.items():
        line = ConsoleLine(f"{epoch}/{state.num_epochs} * Epoch {total} ({loader}):", _cell)
        numbers = numeric_items(metrics).items()
        lines.append((line, {key: value for key, value in numbers if not key.startswith(hidden)}))
    return lines


class TxtMetricsFormatter(MetricsFormatter):
    """The entries of `log.txt`: the time, then a line for each loader."""

    def __init__(self) -> None:
        super().__init__("[{asctime}] ")

    def _format_message(self, state: RunnerState) -> str:
        return shared.as_text(_epoch_lines(state))


class JsonMetricsFormatter(MetricsFormatter):
    """An epoch as JSON, with Catalyst's spelling of its first key."""

    def __init__(self) -> None:
        super().__init__("")

    def _format_message(self, state: RunnerState) -> str:
        entry = {"metirics": state.metrics.epoch_values, "epoch": state.epoch}
        return json.dumps(
            entry | {"time": datetime.now().isoformat()}, indent=1, ensure_ascii=False
        )


class ConsoleLogger(shared.ConsoleLogging, LoggerCallback):
    """A line for each loader of an epoch, on the console and, with the timers, in `log.txt`."""

    @staticmethod
    def _get_logger(logdir: Any) -> logging.Logger:
        writes = logdir is not None and is_main_process()
        path = Path(logdir, quirks().log_file) if writes else None
        return shared.metrics_logger(path, TxtMetricsFormatter())

    def _console_lines(self, state: RunnerState) -> shared.Lines:
        return _epoch_lines(state, hidden=("_timers/",))

    def on_stage_start(self, state: RunnerState) -> None:
        self.logger = self._get_logger(state.logdir)


class VerboseLogger(shared.ProgressLogging, LoggerCallback):
    """Shows batch metrics on Lightning's progress bar, and lets Ctrl-C end a run quietly."""

    _timer_prefix = "_timers"


class TensorboardLogger(shared.TensorboardLogging, LoggerCallback):
    """A run `{loader}_log` for each loader, with `/batch` and `/epoch` curves."""

    def on_batch_end(self, state: RunnerState) -> None:
        if self.log_on_batch_end and host_of(state).keeps_curves:
            self._log_metrics(state.metrics.batch_values, state.step, state.loader_name, "/batch")

    def on_loader_end(self, state: RunnerState) -> None:
        if self.log_on_epoch_end and host_of(state).keeps_curves:
            metrics = state.metrics.epoch_values[state.loader_name]
            self._log_metrics(metrics, _logged(state, "epoch"), state.loader_name, "/epoch")
        self._flush_writers()


class RaiseExceptionCallback(LoggerCallback):
    """The last to hear of an exception: raises it, unless `need_reraise_exception` is cleared."""

    def __init__(self) -> None:
        super().__init__(CallbackOrder.Other + 1)

    def describe(self) -> Observer:
        return Observer(role="errors")

    def on_exception(self, state: RunnerState) -> None:
        if state.exception is not None and state.need_reraise_exception:
            raise state.exception
