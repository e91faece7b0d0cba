"""The Lightning callbacks that show a stage on the console."""

import sys
import time
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar

from bridge.base.numbers import numeric_items
from bridge.runtime.data_parallel import DataParallelStrategy
from bridge.runtime.fast_path import RuntimeCallback
from bridge.runtime.fsdp.strategy import ShardStrategy
from bridge.runtime.loggers.console import say
from bridge.runtime.scaling import BatchMode
from bridge.runtime.stage import Stage, is_training_loader
from bridge.utils.loaders import nominal_batch_size


class StageProgressBar(TQDMProgressBar, RuntimeCallback):
    """Lightning's bar, with the stage's name, epochs counted from 1, and fewer redraws."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title
        # Every redraw stays in a log file for good.
        self._seconds_between_redraws = 0.1 if sys.stdout.isatty() else 10.0
        self._next_redraw = 0.0

    def init_train_tqdm(self) -> Any:
        bar = super().init_train_tqdm()
        bar.leave = False
        return bar

    def on_train_epoch_start(self, trainer: Trainer, *_: Any) -> None:
        super().on_train_epoch_start(trainer)
        total = f"/{trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
        description = f"{self._title} Epoch {trainer.current_epoch + 1}{total}"
        self.train_progress_bar.set_description(description.strip())

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        """A step may be several batches, so the module calls `show_batches` instead."""

    on_validation_batch_end = on_train_batch_end

    def show_batches(self, module: LightningModule, done: int) -> None:
        trainer = module.trainer
        if not trainer.training:
            if self._redraw_is_due():
                super().on_validation_batch_end(trainer, module, None, None, done - 1)
        elif self._redraw_is_due() or done >= self.total_train_batches:
            super().on_train_batch_end(trainer, module, None, None, done - 1)

    def _redraw_is_due(self) -> bool:
        now = time.monotonic()
        is_due = now >= self._next_redraw
        if is_due:
            self._next_redraw = now + self._seconds_between_redraws
        return is_due


class Opening(RuntimeCallback):
    """Says what a stage trains on."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        ranks, strategy = trainer.world_size, trainer.strategy
        loaders = (
            loader for name, loader in self._stage.loaders.items() if is_training_loader(name)
        )
        size = nominal_batch_size(next(loaders, None))
        batches = ranks if pl_module.batch_mode is BatchMode.PER_RANK else 1
        total = size * batches if size else "unknown"
        count = len(strategy.device_ids) if isinstance(strategy, DataParallelStrategy) else ranks
        devices = f"{count} {strategy.root_device.type} device{'s' * (count > 1)}"
        devices += " in one process" * (count > ranks)
        devices += ", sharded" * isinstance(trainer.strategy, ShardStrategy)
        say(f"Training on {devices}, precision {trainer.precision}, effective batch size {total}")


class EpochSummary(RuntimeCallback):
    """A line per epoch, for runners that have no console logger of their own."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._stage.prints_metrics:
            return
        values = [
            f"{loader}/{name}={value:.4g}"
            for loader, metrics in self._stage.epoch_metrics.items()
            for name, value in numeric_items(metrics).items()
            if "/" not in name
        ]
        say(f"Epoch {trainer.current_epoch + 1}/{trainer.max_epochs}: {' | '.join(values)}")
