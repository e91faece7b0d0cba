"""The loggers of 19.x, which are callbacks."""

import json
import logging
from collections.abc import Mapping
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
from bridge.runtime.loggers.console import ConsoleLine, as_cells


def _cell(name: str, value: float) -> str:
    return f"{name}={value:{quirks().small_number_format if value < 1e-4 else '.4f'}}"


def _logged(state: RunnerState, counter: str) -> int:
    return getattr(state, f"{counter}_log" if quirks().first_epoch_number else counter)


def _title(state: RunnerState, loader: str) -> str:
    epoch, total = _logged(state, "stage_epoch"), _logged(state, "epoch")
    return f"{epoch}/{state.num_epochs} * Epoch {total} ({loader}):"


def _without_timers(metrics: Mapping[str, Any]) -> dict[str, float]:
    numbers = numeric_items(metrics).items()
    return {name: value for name, value in numbers if not name.startswith("_timers/")}


class TxtMetricsFormatter(MetricsFormatter):
    """The entries of `log.txt`: the time, then a line for each loader."""

    def __init__(self) -> None:
        super().__init__("[{asctime}] ")

    def _format_metric(self, name: str, value: float) -> str:
        return _cell(name, value)

    def _format_metrics(self, metrics: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
        return {loader: as_cells(values, self._format_metric) for loader, values in metrics.items()}

    def _format_message(self, state: RunnerState) -> str:
        texts = self._format_metrics(state.metrics.epoch_values).items()
        return "".join(f"\n{_title(state, loader)} {text}" for loader, text in texts)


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
        logger = shared.metrics_logger()
        if logdir is not None and is_main_process():
            shared.add_log_file(logger, Path(logdir, quirks().log_file), TxtMetricsFormatter())
        return logger

    def _console_lines(self, state: RunnerState) -> shared.Lines:
        return [
            (ConsoleLine(_title(state, loader), _cell), _without_timers(metrics))
            for loader, metrics in state.metrics.epoch_values.items()
        ]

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
