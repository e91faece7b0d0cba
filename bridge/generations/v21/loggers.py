"""The logger interface, and the console, CSV and TensorBoard loggers."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from bridge.base.numbers import numeric_items
from bridge.config.files import save_config
from bridge.generations.v21.release import quirks
from bridge.runtime.loggers.console import ConsoleLine
from bridge.runtime.loggers.tables import RunTable
from bridge.runtime.loggers.tensorboard import close_boards, open_board, write_scalars
from bridge.utils.settings import SETTINGS


class Position(NamedTuple):
    """Where a run stands: the arguments that follow `scope` in a logger's methods."""

    run_key: Any = None
    global_epoch_step: int = 0
    global_batch_step: int = 0
    global_sample_step: int = 0
    stage_key: Any = None
    stage_epoch_len: int = 0
    stage_epoch_step: int = 0
    stage_batch_step: int = 0
    stage_sample_step: int = 0
    loader_key: Any = None
    loader_batch_len: int = 0
    loader_sample_len: int = 0
    loader_batch_step: int = 0
    loader_sample_step: int = 0


def image_to_tensor(image: np.ndarray) -> torch.Tensor:
    """Height, width, channels to channels, height, width."""
    return torch.from_numpy(np.moveaxis(image, -1, 0).copy())


class ILogger:
    """Gets the metrics of every batch, loader and epoch; the flags are its own to honour."""

    _log_batch_metrics = _log_epoch_metrics = True

    def __init__(self, log_batch_metrics: bool = True, log_epoch_metrics: bool = True) -> None:
        self._log_batch_metrics, self._log_epoch_metrics = log_batch_metrics, log_epoch_metrics

    # Not plain properties: until Catalyst took these names, subclasses could assign to them.
    @cached_property
    def log_batch_metrics(self) -> bool:
        return self._log_batch_metrics

    @cached_property
    def log_epoch_metrics(self) -> bool:
        return self._log_epoch_metrics

    def log_metrics(self, metrics: Any, scope: Any = None, *at: Any, **named: Any) -> None: ...

    def log_image(
        self, tag: str, image: Any, scope: Any = None, *at: Any, **named: Any
    ) -> None: ...

    def log_artifact(
        self,
        tag: str,
        artifact: Any = None,
        path_to_artifact: str | None = None,
        scope: Any = None,
        *at: Any,
        **named: Any,
    ) -> None: ...

    def log_hparams(
        self, hparams: Any, scope: Any = None, run_key: Any = None, stage_key: Any = None
    ) -> None: ...

    def flush_log(self) -> None: ...
    def close_log(self, scope: Any = None) -> None: ...


class ConsoleLogger(ILogger):
    """A line for each loader and epoch."""

    def __init__(
        self,
        log_hparams: bool = False,
        log_loader_metrics: bool = True,
        log_epoch_metrics: bool = True,
    ) -> None:
        super().__init__(False, log_epoch_metrics)
        self._log_hparams, self._log_loader_metrics = log_hparams, log_loader_metrics

    def log_hparams(
        self, hparams: Any, scope: Any = None, run_key: Any = None, stage_key: Any = None
    ) -> None:
        if self._log_hparams and scope == "experiment":
            ConsoleLine(f"Hparams ({run_key})").log_hyperparams(hparams)

    def log_metrics(self, metrics: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        if {"loader": self._log_loader_metrics, "epoch": self._log_epoch_metrics}.get(scope):
            now, is_epoch = Position(*at, **named), scope == "epoch"
            title = "* Epoch" if is_epoch else now.loader_key
            line = ConsoleLine(f"{title} ({now.stage_epoch_step}/{now.stage_epoch_len})")
            line.log_metrics(metrics["_epoch_"] if is_epoch else metrics)


class CSVLogger(ILogger):
    """A file for each loader, with a row for each epoch, numbered within its stage."""

    def __init__(self, logdir: Any, use_logdir_postfix: bool = False) -> None:
        super().__init__(log_batch_metrics=False)
        self.logdir = os.path.join(logdir, "logs") if use_logdir_postfix else logdir
        self.loggers: dict[str, RunTable] = {}

    @cached_property
    def logger(self) -> dict[str, RunTable]:
        return self.loggers

    def log_hparams(
        self, hparams: Any, scope: Any = None, run_key: Any = None, stage_key: Any = None
    ) -> None:
        if scope == "experiment":
            save_config(hparams, Path(self.logdir, "hparams.yml"))

    def log_metrics(self, metrics: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        for loader, values in metrics.items() if scope == "epoch" else ():
            if isinstance(values, Mapping):
                if loader not in self.loggers:
                    self.loggers[loader] = RunTable(Path(self.logdir, f"{loader}.csv"))
                cells = {str(name): value for name, value in values.items()} | numeric_items(values)
                self.loggers[loader].log_metrics(cells, Position(*at, **named).stage_epoch_step)

    def close_log(self, scope: Any = None) -> None:
        if scope != "stage":
            self.loggers.clear()


class TensorboardLogger(ILogger):
    """A run for each loader, and `_epoch_` for the metrics of no loader."""

    def __init__(
        self,
        logdir: Any,
        use_logdir_postfix: bool = False,
        log_batch_metrics: bool | None = None,
        log_epoch_metrics: bool = SETTINGS.log_epoch_metrics,
    ) -> None:
        if log_batch_metrics is None:
            log_batch_metrics = quirks().always_logs_batches or SETTINGS.log_batch_metrics
        super().__init__(log_batch_metrics, log_epoch_metrics)
        self.logdir = os.path.join(logdir, "tensorboard") if use_logdir_postfix else logdir
        self.loggers: dict[str, Any] = {}

    @cached_property
    def logger(self) -> dict[str, Any]:
        return self.loggers

    def _check_loader_key(self, loader_key: str) -> None:
        if loader_key not in self.loggers:
            self.loggers[loader_key] = open_board(os.path.join(self.logdir, loader_key))

    def _log_metrics(self, metrics: Any, step: int, loader_key: str, suffix: str = "") -> None:
        write_scalars(self.loggers[loader_key], metrics, step, suffix)

    def log_metrics(self, metrics: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        if not (self.log_batch_metrics if scope == "batch" else self.log_epoch_metrics):
            return
        now = Position(*at, **named)
        counter = quirks().board_batch_counter if scope == "batch" else "global_epoch_step"
        suffix = "/batch" if scope == "batch" else "/epoch"
        for run, values in _runs_of(metrics, scope, now.loader_key).items():
            self._check_loader_key(loader_key=run)
            self._log_metrics(values, getattr(now, counter), run, suffix)

    def log_image(self, tag: str, image: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        now = Position(*at, **named)
        self._check_loader_key(run := now.loader_key or "_epoch_")
        layout = "HWC"[: image.ndim]
        self.loggers[run].add_image(f"{tag}/{scope}", image, now.global_epoch_step, None, layout)

    def flush_log(self) -> None:
        for board in self.loggers.values():
            board.flush()

    def close_log(self, scope: Any = None) -> None:
        if scope != "stage":
            close_boards(self.loggers, self.logdir)


def ignores_batches(logger: Any) -> bool:
    kind = type(logger)
    if "log_metrics" in getattr(logger, "__dict__", ()):
        return False
    return kind in (ConsoleLogger, CSVLogger) or (
        kind is TensorboardLogger and not logger.log_batch_metrics
    )


def _runs_of(metrics: Any, scope: str, loader: str) -> Mapping[str, Any]:
    """The metrics to write now, by TensorBoard run."""
    at_loader_end = quirks().board_writes_at_loader_end
    if scope == "epoch":
        return {"_epoch_": metrics["_epoch_"]} if at_loader_end else metrics
    return {loader: metrics} if scope == "batch" or (scope == "loader" and at_loader_end) else {}
