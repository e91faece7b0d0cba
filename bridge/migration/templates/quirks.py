"""SAFE TO DELETE: all this only repeats Catalyst's habits, so that old and new runs compare.

Remove it, and each line that says `quirks`, once you no longer compare. Training is as
good without it, but takes another random path, and `bridge verify` then differs.
"""

import os
import random
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer


def seed(number: int) -> None:
    number %= 2**32
    random.seed(number)
    np.random.seed(number)
    torch.manual_seed(number)


class Seeds(Callback):
    """The seed of an epoch's loaders: a base + `offset` + the epochs done so far.

    Args:
        offset: Added to the base.
        seed: The base; by default it is `seed_everything`.
        after: The last checkpoint of the stage before, whose epochs count too.
        epochs_before: Stands in for that file, where the stage before has not run.
        stop_repeats_epoch: An epoch that stops early is not counted.
    """

    def __init__(
        self,
        offset: int,
        seed: int | None = None,
        after: str | None = None,
        epochs_before: int = 0,
        stop_repeats_epoch: bool = False,
    ) -> None:
        self.base = int(os.environ["PL_GLOBAL_SEED"]) if seed is None else seed
        self.offset, self.stop_repeats_epoch = offset, stop_repeats_epoch
        self.epochs_done = epochs_before
        if after is not None and os.path.exists(after):
            earlier = torch.load(after, map_location="cpu", weights_only=True)
            self.epochs_done = earlier["epochs_done"]

    def reseed(self) -> None:
        seed(self.base + self.offset + self.epochs_done)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.epochs_done += 1

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        is_repeated = self.stop_repeats_epoch and trainer.should_stop
        checkpoint["epochs_done"] = self.epochs_done - is_repeated

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn == "fit":
            self.epochs_done = checkpoint.get("epochs_done", self.epochs_done)
            self.reseed()


class Reseed(Seeds):
    """Sets that seed as each loader starts."""

    # Lightning starts a loader before that loader's own hooks, so these come earlier.

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.is_first_epoch = True
        self.reseed()

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.is_first_epoch:
            self.reseed()
        self.is_first_epoch = False

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.is_last_batch and any(trainer.num_val_batches):
            self.reseed()

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        length, *later = trainer.num_val_batches[dataloader_idx:]
        if batch_idx + 1 == length and later:
            self.reseed()


class CountEpochs(Callback):
    """A runner's seeds went on from its earlier runs, whose epochs `owner.epochs_before` counts.

    Args:
        skipped: Epochs that Catalyst counted between two runs.
        stop_repeats_epoch: An epoch that stops early is not counted.
        rewinds_to: The checkpoint that the run ends on, whose count then holds.
    """

    def __init__(
        self,
        owner: Any,
        skipped: int = 0,
        stop_repeats_epoch: bool = False,
        rewinds_to: str | None = None,
    ) -> None:
        self.owner, self.skipped = owner, skipped
        self.stop_repeats_epoch, self.rewinds_to = stop_repeats_epoch, rewinds_to

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        done = trainer.current_epoch if stage == "fit" else 1
        done -= self.stop_repeats_epoch and trainer.should_stop
        if self.rewinds_to and os.path.exists(self.rewinds_to):
            done = torch.load(self.rewinds_to, map_location="cpu", weights_only=True)["epoch"]
        self.owner.epochs_before += done + self.skipped


def reseed(trainer: Any) -> None:
    for callback in trainer.callbacks:
        if isinstance(callback, Seeds):
            callback.reseed()


def reseed_for_data(trainer: Any, offset: int = 0, by_epoch: bool = False) -> None:
    """Catalyst seeded again before it built the datasets, and before a stage's start."""
    for callback in trainer.callbacks:
        if isinstance(callback, Seeds):
            seed(callback.base + offset + by_epoch * callback.epochs_done)


def seed_on_from(trainer: Any, epochs_done: int, epochs_before: int) -> None:
    """A resumed run counted on from its file. `epochs_before` are not this Trainer's own."""
    for callback in trainer.callbacks:
        if isinstance(callback, Seeds):
            callback.epochs_done = epochs_done
        if isinstance(callback, Reseed):
            callback.is_first_epoch = not trainer.current_epoch  # or the loader is started anew
            callback.reseed()
        if isinstance(callback, CountEpochs):
            callback.owner.epochs_before = epochs_before


def seed_worker(first: int, worker: int) -> None:
    """Catalyst gave a worker the same seed in every epoch, and so the same augmentations."""
    seed(first + worker)


def keep_worker_seed(worker: int) -> None:
    """PyTorch's own seed, which Lightning would replace."""


class StepSchedulerInValidation(Callback):
    """Catalyst 19 stepped a batch scheduler on validation batches too."""

    def __init__(self, index: int = 0) -> None:
        self.index = index

    def on_validation_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.state.fn != "fit":
            return
        scheduler: Any = trainer.lr_scheduler_configs[self.index].scheduler
        scheduler.step()
