"""The loggers of 20.x, which are callbacks."""

import json
import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from bridge.base.numbers import numeric_items
from bridge.callbacks.view import host_of, optional
from bridge.descriptions.decisions import Observer
from bridge.generations.experiments.callbacks import logging as shared
from bridge.generations.experiments.callbacks.logging import MetricsFormatter
from bridge.generations.experiments.view import State
from bridge.generations.v20.callback import Callback, CallbackNode, release_order
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import StageFields, metrics_of
from bridge.generations.v20.view import View
from bridge.notices import notify
from bridge.runtime.loggers.console import ConsoleLine, as_cells
from bridge.runtime.loggers.tables import MetricTable

_NO_LOADER = "_base"


def _loaders_run(runner: StageFields) -> list[str]:
    return [name for name in runner.loaders if not View(runner).is_left_out(name)]


def _by_loader(runner: StageFields) -> dict[str, dict[str, Any]]:
    metrics, names = runner.epoch_metrics, tuple(runner.loaders)
    others = {name: value for name, value in metrics.items() if not name.startswith(names)}
    own = {name: metrics_of(metrics, name) for name in _loaders_run(runner)}
    return ({_NO_LOADER: others} if others else {}) | own


def _cell(name: str, value: float) -> str:
    return f"{name}={value:{'1.3e' if value < 1e-4 else '.4f'}}"


def _title(runner: StageFields, loader: str) -> str:
    return f"{runner.epoch}/{runner.num_epochs} * Epoch {runner.global_epoch} ({loader}):"


class TxtMetricsFormatter(MetricsFormatter):
    """The entries of `log.txt`: the time, then a line for each loader."""

    def __init__(self) -> None:
        super().__init__("[{asctime}] ")

    def _format_metrics(self, metrics: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
        return {loader: as_cells(values, _cell) for loader, values in metrics.items()}

    def _format_message(self, runner: StageFields) -> str:
        texts = self._format_metrics(_by_loader(runner)).items()
        return "".join(f"\n{_title(runner, loader)} {text}" for loader, text in texts)


class JsonMetricsFormatter(MetricsFormatter):
    """An epoch as JSON, with Catalyst's spelling of its first key."""

    def __init__(self) -> None:
        super().__init__("")

    def _format_message(self, runner: StageFields) -> str:
        entry = {"metirics": numeric_items(runner.epoch_metrics), "epoch": runner.global_epoch}
        return json.dumps(entry | {"time": datetime.now().isoformat()}, indent=1)


class ILoggerCallback(Callback):
    """Marks a callback that reports metrics."""


class _OnMaster(ILoggerCallback):
    def __init__(self, order: int) -> None:
        super().__init__(order, CallbackNode.master)


class ConsoleLogger(shared.ConsoleLogging, _OnMaster):
    """A line for each loader of an epoch, on the console and in `log.txt`."""

    def _console_lines(self, runner: StageFields) -> shared.Lines:
        loaders = _by_loader(runner).items()
        return [(ConsoleLine(_title(runner, name), _cell), metrics) for name, metrics in loaders]

    @staticmethod
    def _get_logger(logdir: Any = None) -> logging.Logger:
        """Until 20.09 it is given the logdir, and also sets the logger up."""
        logger = shared.metrics_logger()
        ConsoleLogger._setup_logger(logger, logdir)
        return logger

    @staticmethod
    def _setup_logger(logger: logging.Logger, logdir: Any) -> None:
        if logdir is not None:
            shared.add_log_file(logger, Path(logdir, "log.txt"), TxtMetricsFormatter())

    @staticmethod
    def _clean_logger(logger: logging.Logger) -> None:
        shared.close_handlers(logger)

    def on_stage_start(self, runner: StageFields) -> None:
        if quirks().sets_up_logger_apart:
            self.logger = self._get_logger()
            self._clean_logger(self.logger)
            self._setup_logger(self.logger, runner.logdir)
        else:
            shared.close_handlers(shared.metrics_logger())
            self.logger = self._get_logger(runner.logdir)

    def on_stage_end(self, runner: State) -> None:
        if quirks().sets_up_logger_apart and self.logger is not None:
            self._clean_logger(self.logger)
        else:
            super().on_stage_end(runner)


class VerboseLogger(shared.ProgressLogging, _OnMaster):
    """Shows batch metrics on Lightning's progress bar, and lets Ctrl-C end a run quietly."""

    _timer_prefix = "_timer"


class TensorboardLogger(shared.TensorboardLogging, _OnMaster):
    """A run `{loader}_log` with `/batch` and `/epoch` curves for each loader, and `_base_log`."""

    __logdir: Any = None

    def on_stage_start(self, runner: StageFields) -> None:
        if runner.logdir is None:
            notify("TensorboardLogger writes nothing without a logdir")
        if self.__logdir not in (None, runner.logdir):
            self.loggers.clear()
        self.__logdir = runner.logdir
        self._open_writer(runner.logdir, _NO_LOADER)

    def on_batch_end(self, runner: StageFields) -> None:
        if self.log_on_batch_end and host_of(runner).keeps_curves:
            step = runner.global_sample_step if quirks().counts_real_samples else runner.global_step
            loader = optional(runner, "loader_key", str, None) or runner.loader_name
            self._log_metrics(runner.batch_metrics, step, loader, "/batch")

    def on_epoch_end(self, runner: StageFields) -> None:
        if self.log_on_epoch_end:
            for loader, metrics in _by_loader(runner).items():
                self._log_metrics(metrics, runner.global_epoch, loader, "/epoch")
        self._flush_writers()


class CSVLogger(_OnMaster):
    """A row for each epoch in `{loader}_log/logs.csv`."""

    def __init__(self, metric_names: Sequence[str] | None = None) -> None:
        super().__init__(release_order("logging"))
        self.metrics_to_log = metric_names
        self.loggers: dict[Path, MetricTable] = {}

    def describe(self) -> Observer:
        return Observer(role="logging")

    def on_stage_start(self, runner: StageFields) -> None:
        if runner.logdir is None:
            notify("CSVLogger writes nothing without a logdir")

    def on_epoch_end(self, runner: StageFields) -> None:
        if runner.logdir is None:
            return
        for loader in _loaders_run(runner):
            path = Path(runner.logdir, f"{loader}_log", "logs.csv")
            metrics = shared.chosen(metrics_of(runner.epoch_metrics, loader), self.metrics_to_log)
            table = self.loggers.setdefault(path, MetricTable(path))
            table.log_metrics(metrics, runner.global_epoch)
