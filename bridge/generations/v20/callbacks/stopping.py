"""Ending a loader or a stage early."""

import os

from bridge.callbacks.loaders import Checking
from bridge.generations.experiments.callbacks.stopping import EarlyStopping
from bridge.generations.v20.callback import Callback
from bridge.generations.v20.release import quirks


class CheckRunCallback(Checking, Callback):
    """Cuts each loader and each stage short."""

    def __init__(
        self, num_batch_steps: int | None = None, num_epoch_steps: int | None = None
    ) -> None:
        batches, epochs = 3, 2
        if quirks().check_reads_environment:
            batches = int(os.getenv("CHECK_BATCH_STEPS", "2"))
            epochs = int(os.getenv("CHECK_EPOCH_STEPS", "2"))
        super().__init__(
            batches if num_batch_steps is None else num_batch_steps,
            epochs if num_epoch_steps is None else num_epoch_steps,
        )


class EarlyStoppingCallback(EarlyStopping, Callback):
    """Ends the stage after `patience` validations in a row without progress."""
