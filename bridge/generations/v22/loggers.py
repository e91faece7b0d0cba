"""The logger interface, and the console, CSV and TensorBoard loggers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from bridge.base.files import write_json
from bridge.base.numbers import numeric_items
from bridge.generations.v22.state import ExperimentRunnerState
from bridge.runtime.loggers.console import ConsoleLine
from bridge.runtime.loggers.tables import MetricTable
from bridge.runtime.loggers.tensorboard import close_boards, open_board, write_scalars
from bridge.utils.settings import SETTINGS


class ILogger:
    """Gets the metrics of every batch, loader and epoch; the flags are its own to honour."""

    def __init__(self, log_batch_metrics: bool, log_epoch_metrics: bool) -> None:
        self._log_batch_metrics = log_batch_metrics
        self._log_epoch_metrics = log_epoch_metrics

    @property
    def logger(self) -> Any:
        """The underlying writer, if there is one."""
        raise NotImplementedError

    @property
    def log_batch_metrics(self) -> bool:
        return self._log_batch_metrics

    @property
    def log_epoch_metrics(self) -> bool:
        return self._log_epoch_metrics

    def log_artifact(
        self,
        tag: str,
        runner: ExperimentRunnerState,
        artifact: Any = None,
        path_to_artifact: str | None = None,
        scope: str | None = None,
    ) -> None: ...

    def log_image(
        self, tag: str, image: Any, runner: ExperimentRunnerState, scope: str | None = None
    ) -> None: ...
    def log_hparams(
        self, hparams: Mapping[str, Any], runner: ExperimentRunnerState | None = None
    ) -> None: ...
    def log_metrics(
        self, metrics: Mapping[str, Any], scope: str, runner: ExperimentRunnerState
    ) -> None: ...
    def flush_log(self) -> None: ...
    def close_log(self) -> None: ...


class ConsoleLogger(ILogger):
    """A line for each loader and epoch."""

    def __init__(self, log_hparams: bool = False) -> None:
        super().__init__(log_batch_metrics=False, log_epoch_metrics=True)
        self._log_hparams = log_hparams

    def log_hparams(
        self, hparams: Mapping[str, Any], runner: ExperimentRunnerState | None = None
    ) -> None:
        if self._log_hparams:
            ConsoleLine("Hparams").log_hyperparams(hparams)

    def log_metrics(
        self, metrics: Mapping[str, Any], scope: str, runner: ExperimentRunnerState
    ) -> None:
        if scope != "batch":
            is_epoch = scope == "epoch"
            title = "* Epoch" if is_epoch else runner.loader_key
            line = ConsoleLine(f"{title} ({runner.epoch_step}/{runner.num_epochs})")
            line.log_metrics(metrics["_epoch_"] if is_epoch else metrics)


class CSVLogger(ILogger):
    """A file for each loader, with a row for each epoch."""

    def __init__(self, logdir: str, use_logdir_postfix: bool = False) -> None:
        super().__init__(log_batch_metrics=False, log_epoch_metrics=True)
        self.logdir = os.path.join(logdir, "csv_logger") if use_logdir_postfix else logdir
        self.loggers: dict[str, MetricTable] = {}

    @property
    def logger(self) -> dict[str, MetricTable]:
        return self.loggers

    def log_hparams(
        self, hparams: Mapping[str, Any], runner: ExperimentRunnerState | None = None
    ) -> None:
        write_json(Path(self.logdir, "hparams.json"), dict(hparams))

    def log_metrics(
        self, metrics: Mapping[str, Any], scope: str, runner: ExperimentRunnerState
    ) -> None:
        for loader, values in metrics.items() if scope == "epoch" else ():
            if isinstance(values, Mapping):
                if loader not in self.loggers:
                    self.loggers[loader] = MetricTable(Path(self.logdir, f"{loader}.csv"))
                self.loggers[loader].log_metrics(
                    {**values, **numeric_items(values)}, runner.epoch_step
                )

    def close_log(self) -> None:
        self.loggers.clear()


class TensorboardLogger(ILogger):
    """A run for each loader, and `_epoch_` for the metrics of no loader."""

    def __init__(
        self,
        logdir: str,
        use_logdir_postfix: bool = False,
        log_batch_metrics: bool = SETTINGS.log_batch_metrics,
        log_epoch_metrics: bool = SETTINGS.log_epoch_metrics,
    ) -> None:
        super().__init__(log_batch_metrics, log_epoch_metrics)
        self.logdir = os.path.join(logdir, "tensorboard") if use_logdir_postfix else logdir
        self.loggers: dict[str, SummaryWriter] = {}

    @property
    def logger(self) -> dict[str, SummaryWriter]:
        return self.loggers

    def _check_loader_key(self, loader_key: str) -> SummaryWriter:
        if loader_key not in self.loggers:
            self.loggers[loader_key] = open_board(os.path.join(self.logdir, loader_key))
        return self.loggers[loader_key]

    def _log_metrics(
        self, metrics: Mapping[str, Any], step: int, loader_key: str, suffix: str = ""
    ) -> None:
        write_scalars(self._check_loader_key(loader_key), metrics, step, suffix)

    def log_image(
        self, tag: str, image: Any, runner: ExperimentRunnerState, scope: str | None = None
    ) -> None:
        board = self._check_loader_key(runner.loader_key or "_epoch_")
        board.add_image(tag, image, runner.epoch_step, dataformats="HWC"[: image.ndim])

    def log_metrics(
        self, metrics: Mapping[str, Any], scope: str, runner: ExperimentRunnerState
    ) -> None:
        if scope == "batch":
            if self.log_batch_metrics:
                self._log_metrics(metrics, runner.sample_step, runner.loader_key, "/batch")
        elif self.log_epoch_metrics:
            run = "_epoch_" if scope == "epoch" else runner.loader_key
            values = metrics[run] if scope == "epoch" else metrics
            self._log_metrics(values, runner.epoch_step, run, "/epoch")

    def flush_log(self) -> None:
        for board in self.loggers.values():
            board.flush()

    def close_log(self) -> None:
        close_boards(self.loggers, self.logdir)
