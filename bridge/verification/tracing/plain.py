"""An ordinary LightningModule, seen through Lightning's hooks."""

import math
from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Trainer

from bridge.base.numbers import as_number, numeric_items
from bridge.runtime import internals
from bridge.verification.recording import Recorder, length_or_inf, size_of
from bridge.verification.schedules import schedules_of
from bridge.verification.trace import BATCHES, EPOCHS, REMAINDER, VALIDATION_INTERVAL, Extent


class PlainLoop:
    """With `counts_steps`, an epoch may be the steps from one validation to the next."""

    def __init__(
        self, trainer: Trainer, recorder: Recorder, extent: Extent | None, counts_steps: bool
    ) -> None:
        self._trainer, self._recorder, self._extent = trainer, recorder, extent
        self._counts_steps = counts_steps
        self._is_in_step = self._epoch_has_ended = False
        self._loss: float | None = None
        self._epochs_left: float = 0
        self._own_validation_batch: Any = None
        self._own_validation_limit = own = trainer.limit_val_batches
        if extent is not None and own and (most := extent.validation_batches):
            trainer.limit_val_batches = min(own, most) if isinstance(own, int) else most

    def restore_limits(self) -> None:
        """A script may go on to validate with the same Trainer."""
        self._trainer.limit_val_batches = self._own_validation_limit

    @property
    def _interval(self) -> int | None:
        """The steps of an epoch, if those are not a pass over the training loader."""
        trainer, interval = self._trainer, self._trainer.val_check_interval
        runs_on = (
            trainer.check_val_every_n_epoch is None or trainer.num_training_batches == math.inf
        )
        return interval if self._counts_steps and runs_on and isinstance(interval, int) else None

    def start_step(self) -> None:
        trainer, recorder = self._trainer, self._recorder
        self.close_step()
        self.close_epoch()
        length = self._interval or trainer.num_training_batches
        schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
        recorder.start_batch(trains=True, optimizers=trainer.optimizers)
        recorder.follow_rates(schedules_of(schedulers), trainer.optimizers)
        recorder.reach_batch(len(recorder.epoch.steps), length, trains=True)
        recorder.trace.is_manual = not trainer.lightning_module.automatic_optimization
        self._is_in_step, self._loss = True, None
        if self._interval:
            recorder.trace.plan[VALIDATION_INTERVAL] = repr(1.0)
            if (trainer.max_epochs or -1) > 0 and trainer.num_training_batches < math.inf:
                recorder.trace.plan["max_epochs"] = trainer.max_epochs or 0
        if self._extent and self._extent.batches:
            self._cut_loader(self._extent.batches, length)

    def _cut_loader(self, most: int, length: float) -> None:
        trainer, trace = self._trainer, self._recorder.trace
        if length % trainer.accumulate_grad_batches > 0:
            trace.plan[REMAINDER] = "make an update of their own"
        step = len(self._recorder.epoch.steps) + 1
        loader: Any = trainer.train_dataloader
        if step == most:
            trace.plan.setdefault(BATCHES, length)
        if len(getattr(loader, "lengths", ())) > 1 and hasattr(loader, "cut_each"):
            most = loader.cut_each(most)  # a migrated project's, which runs several in turn
        if step != most:
            return
        trace.has_cut_loaders |= length > most
        if self._interval:
            trainer.val_check_batch = most
        else:
            self._own_validation_batch = trainer.val_check_batch
            internals.end_training_batches(trainer)

    def note_outputs(self, outputs: Any) -> None:
        """Lightning has divided the loss by `accumulate_grad_batches`."""
        loss = as_number(outputs.get("loss") if isinstance(outputs, Mapping) else outputs)
        self._loss = None if loss is None else loss * self._trainer.accumulate_grad_batches

    def close_step(self) -> None:
        """Later than the batch's end, where the port's own hooks may still step an optimizer."""
        if self._is_in_step:
            self._is_in_step = False
            self._recorder.end_step(self._loss)

    def start_validation_batch(self, index: int, loader_index: int) -> None:
        given: Any = self._trainer.val_dataloaders
        several = list(given.values()) if isinstance(given, Mapping) else given
        loaders = several if isinstance(several, list | tuple) else [several]
        length = length_or_inf(loaders[min(loader_index, len(loaders) - 1)])
        self._recorder.start_batch(trains=False)
        if not self._recorder.trace.validation_sizes:  # the first epoch's, as for a legacy project
            self._recorder.trace.validation_sizes = list(map(size_of, loaders))
        self._recorder.reach_batch(index, length, trains=False)

    def end_validation(self) -> None:
        if self._interval:
            self._end_epoch()

    def end_pass(self) -> None:
        self.close_step()
        if not self._interval:
            self._end_epoch()

    def _end_epoch(self) -> None:
        trainer, self._epoch_has_ended = self._trainer, True
        if self._own_validation_batch is not None:
            trainer.val_check_batch = self._own_validation_batch
        if not self._extent or len(self._recorder.trace.epochs) + 1 != self._extent.epochs:
            return
        done, limit = trainer.current_epoch + 1, trainer.max_epochs
        if not 0 <= trainer.max_steps <= trainer.global_step:
            is_open = self._interval or limit is None or limit < 0
            self._epochs_left = math.inf if is_open else (limit or 0) - done
        self._recorder.trace.has_cut_epochs = self._epochs_left > 0
        # `should_stop` would pass for an early stop.
        if self._interval:
            internals.set_max_steps(trainer, trainer.global_step)
        else:
            internals.set_max_epochs(trainer, done)

    def close_epoch(self) -> None:
        """Later than the epoch's end, where the module logs after the callbacks have run."""
        if self._epoch_has_ended:
            self._epoch_has_ended = False
            self._recorder.end_epoch(numeric_items(self._trainer.callback_metrics))

    def end_training(self) -> None:
        self.close_step()
        self._epoch_has_ended |= bool(self._recorder.epoch.steps)
        self.close_epoch()
        trace, left = self._recorder.trace, 0 if self._trainer.should_stop else self._epochs_left
        trace.plan[EPOCHS] = len(trace.epochs) + left
