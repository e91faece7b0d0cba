"""The callback that hands each run of a Trainer to the loop that can follow it."""

import math
from collections.abc import Callable
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Timer

from bridge.base.numbers import numeric_items
from bridge.runtime import internals
from bridge.runtime.loop.module import StageModule
from bridge.runtime.stage import Stage
from bridge.verification.projects import RunnableProject
from bridge.verification.recording import Recorder
from bridge.verification.trace import (
    EPOCHS,
    STEP_LIMIT,
    VALIDATION_INTERVAL,
    VALIDATION_LIMIT,
    Extent,
)
from bridge.verification.tracing.hosted import HostedLoop
from bridge.verification.tracing.plain import PlainLoop

FULL_PRECISION = "32-true"


class Tracer(Callback):
    """`precision` is what the Trainer was asked for, whether or not it runs in it."""

    def __init__(
        self,
        project: RunnableProject,
        extent: Extent | None,
        precision: str | None,
        record: Callable[[LightningModule], Recorder],
    ) -> None:
        self._project, self._extent = project, extent
        self._precision, self._record = precision, record
        self._stage: Stage | None = None
        self._recorder: Recorder | None = None
        self._plain: PlainLoop | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A project that copies or pickles its Trainer gets no second tracer."""
        return Callback, ()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        hosted = pl_module.stage if isinstance(pl_module, StageModule) else None
        if hosted is not None and hosted is self._stage:
            return  # a stage that only evaluates calls `validate` for each epoch
        self._recorder = recorder = self._record(pl_module)
        limit = trainer.max_steps * trainer.accumulate_grad_batches
        timers = (item for item in internals.callbacks_of(trainer) if isinstance(item, Timer))
        recorder.trace.plan |= {
            "precision": self._precision or (hosted and hosted.scaling.precision) or FULL_PRECISION,
            STEP_LIMIT: limit if limit >= 0 else math.inf,
            "max_time": min(
                (round(timer.time_remaining() or 0) for timer in timers), default=math.inf
            ),
            VALIDATION_INTERVAL: repr(trainer.val_check_interval),
            VALIDATION_LIMIT: repr(trainer.limit_val_batches),
        }
        self._stage, self._plain = hosted, None
        if hosted is not None:
            HostedLoop(hosted, trainer, recorder, self._extent, self._project.is_script).intercept()
        elif self._project.is_script and stage != "fit":
            recorder.is_aside = True
            self._plain = PlainLoop(trainer, recorder, None, counts_steps=False)
        else:
            self._plain = PlainLoop(trainer, recorder, self._extent, self._project.counts_steps)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self._plain:
            self._plain.restore_limits()

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._plain:
            self._plain.close_epoch()

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        if self._plain:
            self._plain.start_step()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        if self._plain:
            self._plain.note_outputs(outputs)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._plain:
            self._plain.end_pass()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._plain:
            self._plain.end_training()
        if self._recorder:  # before the stage's end may load its best epoch
            self._recorder.end_training(float(self._recorder.trace.plan.get(EPOCHS, 0)))

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        """A script may catch it, as after a search for a learning rate, and go on."""
        if self._plain:
            self._plain.close_step()
            self._plain.restore_limits()
        if self._recorder:
            self._recorder.break_off()

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._plain:
            self._plain.close_step()

    def on_validation_batch_start(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._plain and not trainer.sanity_checking:
            self._plain.start_validation_batch(batch_idx, dataloader_idx)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._plain and self._recorder and trainer.state.fn != "fit":
            self._recorder.end_epoch(numeric_items(trainer.callback_metrics))
        elif self._plain and not trainer.sanity_checking:
            self._plain.end_validation()

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._plain and self._recorder and self._recorder.is_aside:
            self._recorder.start_batch(trains=False)
            self._recorder.end_epoch(numeric_items(trainer.callback_metrics))
