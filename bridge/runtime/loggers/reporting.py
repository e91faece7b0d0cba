"""Sends hyperparameters, metrics and images to a Trainer's loggers."""

import weakref
from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger, MLFlowLogger

from bridge.base.numbers import numeric_items
from bridge.base.secrets import without_credentials

# A logger may serve several stages, each with a Trainer that counts from 0.
_steps_so_far: weakref.WeakKeyDictionary[Logger, int] = weakref.WeakKeyDictionary()


class Reporter:
    """A step is a batch of the training loop, counted from 0 as Lightning's own callbacks do."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._loggers = trainer.loggers if trainer.is_global_zero else []
        self._step = max((_steps_so_far.get(logger, -1) for logger in self._loggers), default=-1)
        self._batches = 0

    def state_dict(self) -> dict[str, int]:
        return {"step": self._step, "batches": self._batches}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._step, self._batches = state["step"], state["batches"]
        _steps_so_far.update(dict.fromkeys(self._loggers, self._step))

    def log_hparams(self, hparams: Mapping[str, Any]) -> None:
        for logger in self._loggers:
            if hparams and logger not in _steps_so_far:
                logger.log_hyperparams(_plain(without_credentials(hparams)))

    def count_batch(self) -> bool:
        """Whether this training batch's metrics are due, by `log_every_n_steps`."""
        self._step += 1
        self._batches += 1
        period = self._trainer.log_every_n_steps  # type: ignore[attr-defined]
        return bool(self._loggers and period and self._batches % period == 0)

    def log_metrics(self, metrics: Mapping[str, Any]) -> None:
        values = numeric_items(metrics) if self._loggers else {}
        for logger in self._loggers if values else ():
            named = _one_level(values) if isinstance(logger, MLFlowLogger) else values
            logger.log_metrics({**named, "epoch": self._trainer.current_epoch}, max(self._step, 0))
            logger.save()
            _steps_so_far[logger] = self._step

    def log_image(self, tag: str, image: Any) -> None:
        """An array of height, width and channels, to each logger that takes images."""
        step = max(self._step, 0)
        for logger in self._loggers:
            backend: Any = getattr(logger, "experiment", None)
            if hasattr(logger, "log_image"):
                logger.log_image(tag, [image], step=step)
            elif hasattr(backend, "add_image"):
                backend.add_image(tag, image, step, dataformats="HWC"[: image.ndim])
            elif hasattr(backend, "log_image") and hasattr(logger, "run_id"):  # MLflow
                backend.log_image(logger.run_id, image, key=tag, step=step, synchronous=True)
            elif hasattr(backend, "log_image"):  # Comet
                backend.log_image(image, name=tag, step=step)


def _one_level(values: Mapping[str, float]) -> dict[str, float]:
    """In MLflow's file store `train/loss` is a file, and so cannot be a folder too."""
    parts = ((*name.partition("/"), value) for name, value in values.items())
    return {first + slash + rest.replace("/", "_"): value for first, slash, rest, value in parts}


def _plain(value: Any) -> Any:
    """A config's ordered mappings would reach `hparams.yaml` as Python objects."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [*map(_plain, value)] if isinstance(value, list) else value
