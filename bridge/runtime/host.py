"""What callbacks and engines may ask of the Trainer that they run under."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import torch
from lightning.pytorch.plugins import CheckpointIO

from bridge.runtime.checkpoints.io import WholeFileCheckpointIO
from bridge.runtime.precision import FullPrecision


class Host:
    """The services outside any Trainer, where they are plain PyTorch."""

    device: torch.device | None = None
    checkpoint_io: CheckpointIO = WholeFileCheckpointIO()
    precision = FullPrecision()
    keeps_curves = True
    """False outside any epoch, where a point would not belong to the run's curves."""

    is_check_run = False
    """Set by the time a loader has started, to have unused parameters reported."""

    skipped_loaders: frozenset[str] = frozenset()
    """Those that the Trainer leaves out of the epoch under way, by `check_val_every_n_epoch`."""

    mid_epoch_step: int | None = None
    """The training step, while callbacks follow a validation in the middle of an epoch."""

    def parallelize(self, model: Any) -> Any:
        """A model, or a dict of them, as the runner holds it on these devices."""
        return model

    def backward(self, loss: torch.Tensor, **options: Any) -> None:
        loss.backward(**options)

    def save(self, checkpoint: Any, *paths: str | PathLike[str]) -> None:
        """Under one name, or several in one folder."""
        if type(self.checkpoint_io) is WholeFileCheckpointIO:
            return self.checkpoint_io.save_copies(checkpoint, list(map(str, paths)))
        for path in paths:
            self.checkpoint_io.save_checkpoint(checkpoint, str(path))

    def remove(self, path: str | PathLike[str]) -> None:
        self.checkpoint_io.remove_checkpoint(str(path))

    def decide_stop(self, is_requested: bool) -> bool:
        """Asked at each epoch's end, with whether a callback has asked for an early stop."""
        return is_requested

    def show(self, metrics: Mapping[str, Any]) -> None:
        """Put batch metrics on the progress bar."""

    def log_image(self, tag: str, image: Any) -> None:
        """Give an image to the Trainer's own loggers."""


DETACHED = Host()
