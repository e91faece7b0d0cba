"""What callbacks and engines may ask of the Trainer that they run under."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Mapping
from os import PathLike
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins import CheckpointIO, MixedPrecision, TorchCheckpointIO
from torch import nn

from bridge.base.numbers import numeric_items
from bridge.runtime import internals
from bridge.runtime.checkpoints import earlier_weights
from bridge.runtime.checkpoints.io import WholeFileCheckpointIO, leave_to_first_rank
from bridge.runtime.data_parallel import DataParallelStrategy, unwrapped
from bridge.runtime.loggers.reporting import Reporter
from bridge.runtime.precision import FullPrecision, HalfPrecision
from bridge.runtime.scaling import Scaling
from bridge.utils import unread

_SECONDS_BETWEEN_SHOWINGS = 1.0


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

    def show(self, metrics: Mapping[str, Any]) -> None:
        """Put batch metrics on the progress bar."""

    def log_image(self, tag: str, image: Any) -> None:
        """Give an image to the Trainer's own loggers."""


DETACHED = Host()


class TrainerHost(Host):
    """The same services, through a Trainer's strategy and plugins. Only rank 0 writes."""

    def __init__(self, module: LightningModule, scaling: Scaling) -> None:
        self.reporter = Reporter(module.trainer)
        if isinstance(plugin := module.trainer.precision_plugin, MixedPrecision):
            self.precision = HalfPrecision(plugin)
        self._module, self._trainer = module, module.trainer
        self.is_unobserved = False
        self._has_bar = module.trainer.progress_bar_callback is not None
        self._to_show: dict[str, Any] = {}
        self._last_shown: dict[str, Any] | None = None
        # Somebody who watches should not wait for 50 slow steps.
        self._next_showing = 0.0 if sys.stdout.isatty() else math.inf
        strategy = module.trainer.strategy
        self.device = strategy.root_device
        is_current_gpu = scaling.device == torch.device("cuda") and self.device.type == "cuda"
        if is_current_gpu and self._trainer.world_size == 1:
            self.device = scaling.device  # with an index, the next stage would stay on this GPU
        is_asked = scaling.asks_for_ranks and self._trainer.world_size > 1
        self._expects_wrapper = is_asked or bool(scaling.data_parallel)
        self._aliased: list[nn.Module] = []
        # The stock plugin swallows a PermissionError; any other is the user's choice.
        if type(strategy.checkpoint_io) is not TorchCheckpointIO:
            self.checkpoint_io = strategy.checkpoint_io

    def parallelize(self, model: Any) -> Any:
        model = unwrapped(model)
        if isinstance(strategy := self._trainer.strategy, DataParallelStrategy):
            return strategy.parallelize(model)
        for member in model.values() if isinstance(model, Mapping) else [model]:
            # Code that was written for a wrapper reaches the model as `model.module`.
            if self._expects_wrapper and isinstance(member, nn.Module):
                self._alias(member)
        return model

    def _alias(self, model: nn.Module) -> None:
        if not hasattr(model, "module"):
            vars(model)["module"] = model
            self._aliased.append(model)

    def close(self) -> None:
        while self._aliased:
            vars(self._aliased.pop()).pop("module", None)

    def backward(self, loss: torch.Tensor, **options: Any) -> None:
        if self.is_unobserved:
            return loss.backward(**options)
        strategy = self._module.trainer.strategy
        # `GradientAveraging` prepares DDP, for this call as for a bare one.
        unwrapped = getattr(strategy, "block_backward_sync", contextlib.nullcontext)
        with self.precision.plain(), unwrapped():
            self._module.manual_backward(loss, **options)

    def count_optimizer_step(self) -> None:
        internals.count_optimizer_step(self._trainer)

    def save(self, checkpoint: Any, *paths: str | PathLike[str]) -> None:
        writes = self._module.trainer.is_global_zero
        for path in paths:
            (earlier_weights.before_replacing if writes else leave_to_first_rank)(path)
        if writes:
            super().save(checkpoint, *paths)
            for path in filter(os.path.isfile, paths if self.is_check_run else ()):
                earlier_weights.note_check_run(path)

    def remove(self, path: str | PathLike[str]) -> None:
        if self._module.trainer.is_global_zero:
            earlier_weights.before_replacing(path)
            super().remove(path)

    def log_image(self, tag: str, image: Any) -> None:
        self.reporter.log_image(tag, image)

    def show(self, metrics: Mapping[str, Any]) -> None:
        if self._has_bar:
            self._to_show.update(unread.unread_numbers(metrics))

    def refresh_bar(self, loss: Any, trains: bool) -> bool:
        """The bar gets the latest values whenever they are read. True if that should be now."""
        if not self._has_bar:
            return False
        values, self._to_show = self._to_show, {}
        if not trains:
            return False
        values["loss"] = loss
        is_first, self._last_shown = self._last_shown is None, values
        if is_first:
            unread.when_read(self._update_bar)
        return time.monotonic() >= self._next_showing

    def _update_bar(self) -> None:
        values, self._last_shown = unread.BatchValues(self._last_shown or {}), None
        self._trainer.progress_bar_metrics.update(numeric_items(values))
        self._next_showing = max(self._next_showing, time.monotonic() + _SECONDS_BETWEEN_SHOWINGS)
