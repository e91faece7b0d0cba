"""The services of a `Host`, through a Trainer's strategy and plugins."""

import contextlib
import os
from collections.abc import Mapping
from os import PathLike
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins import MixedPrecision, TorchCheckpointIO
from torch import nn

from bridge.base.numbers import numeric_items
from bridge.runtime import internals
from bridge.runtime.checkpoints import earlier_weights
from bridge.runtime.checkpoints.io import leave_to_first_rank
from bridge.runtime.data_parallel import DataParallelStrategy, unwrapped
from bridge.runtime.host import Host
from bridge.runtime.loggers.reporting import Reporter
from bridge.runtime.precision import HalfPrecision
from bridge.runtime.scaling import Scaling
from bridge.runtime.step_limits import StepLimits


class TrainerHost(Host):
    """Only rank 0 writes."""

    def __init__(self, module: LightningModule, scaling: Scaling, limits: StepLimits) -> None:
        self._limits = limits
        self.reporter = Reporter(module.trainer)
        if isinstance(plugin := module.trainer.precision_plugin, MixedPrecision):
            self.precision = HalfPrecision(module.trainer.strategy, plugin)
        self._module, self._trainer = module, module.trainer
        self.skips_hooks = False
        """Whether backward passes and steps take the fast path."""
        self.is_in_backward = False
        """Inside `backward`, where Lightning calls its hooks itself."""
        self._has_bar = module.trainer.progress_bar_callback is not None
        self._to_show: dict[str, Any] = {}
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
        self.precision.close()
        while self._aliased:
            vars(self._aliased.pop()).pop("module", None)

    def backward(self, loss: torch.Tensor, **options: Any) -> None:
        if self.skips_hooks:
            return loss.backward(**options)
        strategy = self._module.trainer.strategy
        # `GradientAveraging` prepares DDP, for this call as for a bare one.
        without_sync = getattr(strategy, "block_backward_sync", contextlib.nullcontext)
        self.is_in_backward = True
        try:
            with self.precision.without_autocast(), without_sync():
                self._module.manual_backward(loss, **options)
        finally:
            self.is_in_backward = False

    def count_optimizer_step(self) -> None:
        if internals.is_in_training_step(self._module):  # Lightning counts no others either
            internals.count_optimizer_steps(self._trainer, 1)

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

    def decide_stop(self, is_requested: bool) -> bool:
        return self._limits.decide_stop(is_requested)

    def log_image(self, tag: str, image: Any) -> None:
        self.reporter.log_image(tag, image)

    def show(self, metrics: Mapping[str, Any]) -> None:
        if self._has_bar:
            self._to_show.update(metrics)

    def update_bar(self, loss: float | None) -> None:
        """After a batch of the training loop."""
        if self._has_bar:
            values, self._to_show = numeric_items(self._to_show), {}
            self._trainer.progress_bar_metrics.update(values, **numeric_items({"loss": loss}))
