"""The only use of Lightning's and torch's insides. `tests/runtime/test_internals.py` watches."""

from collections.abc import Callable

import torch
from lightning.pytorch import Trainer


def end_training_batches(trainer: Trainer) -> None:
    """Make the training batch that has just run the epoch's last, with validation after it.

    The public ways to leave an epoch early all skip validation or end the fit.
    """
    progress = trainer.fit_loop.epoch_loop.batch_progress
    progress.is_last_batch = True
    trainer.val_check_batch = progress.current.ready


def set_max_epochs(trainer: Trainer, max_epochs: int) -> None:
    """A runner knows how many epochs it has only after its Trainer has started."""
    trainer.fit_loop.max_epochs = max_epochs


def after_backward(function: Callable[[], None]) -> None:
    """From a gradient hook: call a function when the backward pass ends. This one is torch's."""
    torch.autograd.Variable._execution_engine.queue_callback(function)
