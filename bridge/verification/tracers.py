"""The callback that follows each Trainer of a run, and cuts its stage short.

Loaders and schedules keep their lengths in a short run, since learning rates may depend on them.
"""

import itertools
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Timer

from bridge.base.numbers import as_number, numeric_items
from bridge.callbacks.rates import RateFormula
from bridge.runtime import internals
from bridge.runtime.components import optimizers_in
from bridge.runtime.loop.module import StageModule
from bridge.runtime.stage import Stage, is_training_loader
from bridge.utils.loaders import length_of
from bridge.verification.recording import Recorder
from bridge.verification.rules import callbacks_of, rules_of
from bridge.verification.schedules import Schedule, schedules_of
from bridge.verification.trace import Extent

EPOCHS, BATCHES, STEP_LIMIT, PRECISION = "epochs", "batches per epoch", "max_steps", "precision"
FULL_PRECISION = "32-true"
CLOCKED = re.compile(r"(^|[/_])(timers?|time|fps)($|[/_])")
_RATES = re.compile(r"/(lr|momentum)($|[/_])")


class Tracer(Callback):
    """`precision` is what the Trainer was asked for, whether or not it runs in it."""

    def __init__(
        self,
        extent: Extent | None,
        precision: str | None,
        record: Callable[[LightningModule], Recorder],
    ) -> None:
        self._extent, self._precision, self._record = extent, precision, record
        self._stage: Stage | None = None
        self._recorder: Recorder
        self._plain: _PlainLoop | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A project that copies or pickles its Trainer gets no second tracer."""
        return Callback, ()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        hosted = pl_module.stage if isinstance(pl_module, StageModule) else None
        if hosted is not None and hosted is self._stage:
            return  # a stage that only evaluates calls `validate` for each epoch
        self._stage, self._plain = hosted, None
        self._recorder = recorder = self._record(pl_module)
        asked = self._precision or (hosted and hosted.scaling.precision) or FULL_PRECISION
        recorder.trace.plan[PRECISION] = asked
        limit = trainer.max_steps * trainer.accumulate_grad_batches
        recorder.trace.plan[STEP_LIMIT] = limit if limit >= 0 else math.inf
        timers = (
            callback for callback in internals.callbacks_of(trainer) if isinstance(callback, Timer)
        )
        recorder.trace.plan |= {
            "max_time": min(
                (round(timer.time_remaining() or 0) for timer in timers), default=math.inf
            ),
            "val_check_interval": repr(trainer.val_check_interval),
            "limit_val_batches": repr(trainer.limit_val_batches),
        }
        if hosted is not None:
            _HostedLoop(hosted, trainer, recorder, self._extent).intercept()
        else:
            self._plain = _PlainLoop(trainer, recorder, self._extent)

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
            self._plain.end_step(outputs)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._plain:
            self._plain.end_epoch()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._plain:
            self._plain.end_training()
        # Before the stage's end may load its best epoch.
        self._recorder.end_training(float(self._recorder.trace.plan.get(EPOCHS, 0)))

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
        if self._plain and trainer.state.fn != "fit":
            self._recorder.end_epoch(numeric_items(trainer.callback_metrics))


class _PlainLoop:
    """An ordinary LightningModule, seen through Lightning's hooks."""

    def __init__(self, trainer: Trainer, recorder: Recorder, extent: Extent | None) -> None:
        self._trainer, self._recorder, self._extent = trainer, recorder, extent
        self._epoch_has_ended = False
        self._epochs_left: float = 0
        self._own_validation_batch: Any = None
        if extent is not None and (own := trainer.limit_val_batches):
            most = extent.validation_batches
            trainer.limit_val_batches = min(own, most) if isinstance(own, int) else most

    def start_step(self) -> None:
        trainer, recorder = self._trainer, self._recorder
        recorder.start_batch(trains=True)
        schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
        recorder.follow_rates(schedules_of(schedulers), trainer.optimizers)
        recorder.reach_batch(len(recorder.epoch.steps), trainer.num_training_batches, trains=True)
        if self._extent and trainer.num_training_batches % trainer.accumulate_grad_batches > 0:
            recorder.trace.plan["an epoch's last batches"] = "make an update of their own"
        if self._extent and len(recorder.epoch.steps) + 1 == self._extent.batches:
            recorder.trace.plan.setdefault(BATCHES, trainer.num_training_batches)
            self._own_validation_batch = trainer.val_check_batch
            internals.end_training_batches(trainer)

    def start_validation_batch(self, index: int, loader_index: int) -> None:
        given: Any = self._trainer.val_dataloaders
        several = list(given.values()) if isinstance(given, Mapping) else given
        loaders = several if isinstance(several, list | tuple) else [several]
        self._recorder.start_batch(trains=False)
        self._recorder.trace.validation_sizes = list(map(_size_of, loaders))
        self._recorder.reach_batch(index, _length(loaders[loader_index]), trains=False)

    def end_step(self, outputs: Any) -> None:
        """Lightning has divided the loss by `accumulate_grad_batches`."""
        loss = as_number(outputs.get("loss") if isinstance(outputs, Mapping) else outputs)
        factor = self._trainer.accumulate_grad_batches
        self._recorder.end_step(None if loss is None else loss * factor)

    def end_epoch(self) -> None:
        trainer, self._epoch_has_ended = self._trainer, True
        if self._own_validation_batch is not None:
            trainer.val_check_batch = self._own_validation_batch
        if self._extent and len(self._recorder.trace.epochs) + 1 == self._extent.epochs:
            done, limit = trainer.current_epoch + 1, trainer.max_epochs
            self._epochs_left = math.inf if limit is None or limit < 0 else limit - done
            internals.set_max_epochs(trainer, done)  # `should_stop` would pass for an early stop

    def close_epoch(self) -> None:
        """Later than the epoch's end, where the module logs after the callbacks have run."""
        if self._epoch_has_ended:
            self._epoch_has_ended = False
            self._recorder.end_epoch(numeric_items(self._trainer.callback_metrics))

    def end_training(self) -> None:
        self.close_epoch()
        trace, left = self._recorder.trace, 0 if self._trainer.should_stop else self._epochs_left
        trace.plan[EPOCHS] = len(trace.epochs) + left


class _HostedLoop:
    """A Catalyst runner, seen through its `Stage`: Lightning does not know its loaders apart."""

    def __init__(
        self, stage: Stage, trainer: Trainer, recorder: Recorder, extent: Extent | None
    ) -> None:
        self._stage, self._trainer, self._recorder, self._extent = stage, trainer, recorder, extent
        self._start_loader, self._batches = stage.start_loader, stage.batches
        self._run_batch, self._end_epoch = stage.run_batch, stage.end_epoch
        self._end_loader = stage.end_loader
        self._loaders_run: set[str] = set()
        self._loader, self._length, self._batches_run = "", math.inf, 0
        recorder.trace.title = stage.title

    def intercept(self) -> None:
        for name in ("start_loader", "batches", "run_batch", "end_loader", "end_epoch"):
            setattr(self._stage, name, getattr(self, name))

    def start_loader(self, name: str, loader: Any) -> None:
        self._loaders_run.add(name)
        self._loader, self._length, self._batches_run = name, _length(loader), 0
        if is_training_loader(name):
            self._length = min(self._length, self._trainer.num_training_batches)
        elif not self._recorder.trace.epochs:
            self._recorder.trace.validation_sizes.append(_size_of(loader))
        self._start_loader(name, loader)

    def batches(self) -> Iterator[Any]:
        extent, trains = self._extent, is_training_loader(self._loader)
        most = None if extent is None else extent.batches if trains else extent.validation_batches
        return itertools.islice(self._batches(), most)

    def run_batch(self, batch: Any) -> None:
        recorder, trains = self._recorder, is_training_loader(self._loader)
        recorder.start_batch(trains)
        recorder.follow_rates(self._schedules(), optimizers_in(self._stage.optimizer))
        recorder.reach_batch(self._batches_run, self._length, trains)
        self._batches_run += 1
        self._run_batch(batch)
        if trains:
            recorder.end_step(as_number(self._stage.loss))
            if self._extent and len(recorder.epoch.steps) == self._extent.batches:
                recorder.trace.plan.setdefault(BATCHES, self._planned_batches())

    def _schedules(self) -> list[Schedule]:
        given, state = self._stage.scheduler, self._stage.state
        formulas: list[Any] = [
            callback for callback in callbacks_of(self._stage) if isinstance(callback, RateFormula)
        ]
        return schedules_of(list(given.values()) if isinstance(given, Mapping) else [given]) + [
            Schedule(partial(formula.update_optimizer, state), partial(_numbers_in, formula))
            for formula in formulas
        ]

    def end_loader(self) -> None:
        """Before the callbacks of the epoch's end decide anything."""
        self._end_loader()
        stage, loader, scripted = self._stage, self._loader, self._recorder.scores()
        metrics: Any = stage.epoch_metrics.get(loader, {})
        flat = getattr(stage.state, "epoch_metrics", None) or {}  # as 20.x has them
        for name in numeric_items(metrics):
            if not (CLOCKED.search(whole := f"{loader}/{name}") or _RATES.search(whole)):
                self._recorder.trace.scores.add(whole)
            if whole in scripted and f"{loader}_{name}" in flat:
                flat[f"{loader}_{name}"] = scripted[whole]
            elif whole in scripted:
                metrics[name] = scripted[whole]

    def _planned_batches(self) -> float:
        loaders = self._stage.loaders.items()
        total = sum(_length(loader) for name, loader in loaders if is_training_loader(name))
        return min(total, self._trainer.num_training_batches)

    def end_epoch(self) -> None:
        self._end_epoch()
        self._recorder.end_epoch(
            {
                f"{loader}/{name}": value
                for loader, metrics in self._stage.epoch_metrics.items()
                if loader in self._loaders_run  # a skipped one has placeholders
                for name, value in numeric_items(metrics).items()
            }
        )
        self._loaders_run.clear()
        trace = self._recorder.trace
        trace.rules = trace.rules or rules_of(self._stage, self._trainer)
        is_cut = self._extent is not None and len(trace.epochs) == self._extent.epochs
        planned = len(trace.epochs) + (self._stage.epochs_left if is_cut else 0)
        trace.plan[EPOCHS] = math.inf if planned > sys.maxsize // 2 else planned
        if is_cut:
            self._trainer.should_stop = True


def _length(loader: Any) -> float:
    length = length_of(loader)
    return math.inf if length is None else length


def _size_of(loader: Any) -> str:
    return f"{_length(loader)} batches of {_length(getattr(loader, 'dataset', None))} rows"


def _numbers_in(callback: Any) -> str:
    return repr(numeric_items(vars(callback)))
