"""A Catalyst runner, seen through its `Stage`: Lightning does not know its loaders apart."""

import itertools
import math
import re
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from lightning.pytorch import Trainer
from torch import nn

from bridge.base.numbers import as_number, numeric_items
from bridge.callbacks.rates import RateFormula
from bridge.runtime.components import members_of, optimizers_in
from bridge.runtime.stage import Stage, is_training_loader
from bridge.stepwise.stage import PipelineStage
from bridge.verification.recording import Recorder, length_or_inf, size_of
from bridge.verification.schedules import Schedule, schedules_of
from bridge.verification.trace import BATCHES, CLOCKED, EPOCHS, STEP_LIMIT, Extent
from bridge.verification.tracing.rules import callbacks_of, longest_period, rules_of

_RATES = re.compile(r"/(lr|momentum)($|[/_])")


class HostedLoop:
    def __init__(
        self,
        stage: Stage,
        trainer: Trainer,
        recorder: Recorder,
        extent: Extent | None,
        is_in_script: bool,
    ) -> None:
        self._stage, self._trainer, self._recorder, self._extent = stage, trainer, recorder, extent
        self._is_in_script, self._is_pipeline = is_in_script, isinstance(stage, PipelineStage)
        self._start_loader, self._batches = stage.start_loader, stage.batches
        self._run_batch, self._end_epoch = stage.run_batch, stage.end_epoch
        self._end_loader = stage.end_loader
        self._loaders_run: set[str] = set()
        self._loader, self._length, self._batches_run = "", math.inf, 0
        self._schedules: list[Schedule] = []
        recorder.trace.title, recorder.trace.is_hosted = stage.title, True
        if isinstance(stage, PipelineStage):
            recorder.trace.plan[STEP_LIMIT] = stage.endings.max_steps

    def intercept(self) -> None:
        for name in ("start_loader", "batches", "run_batch", "end_loader", "end_epoch"):
            setattr(self._stage, name, getattr(self, name))

    def start_loader(self, name: str, loader: Any) -> None:
        if not self._loader:
            self._begin()
        self._loaders_run.add(name)
        self._loader, self._length, self._batches_run = name, length_or_inf(loader), 0
        if is_training_loader(name):
            self._length = min(self._length, self._trainer.num_training_batches)
        elif not (self._recorder.trace.epochs or self._is_pipeline):
            self._recorder.trace.validation_sizes.append(size_of(loader))
        self._start_loader(name, loader)
        self._schedules = self._find_schedules()

    def _begin(self) -> None:
        """Only now are the stage's parts built."""
        stage, trace = self._stage, self._recorder.trace
        trace.has_several_models = isinstance(stage.model, Mapping | nn.ModuleDict)
        trace.longest_period = longest_period(stage)
        trains = any(map(is_training_loader, stage.loaders)) or trace.longest_period > 1
        if self._is_in_script and not trains:
            self._recorder.is_aside, self._extent = True, None

    def batches(self) -> Iterator[Any]:
        extent, trains = self._extent, is_training_loader(self._loader)
        most = None if extent is None else extent.batches if trains else extent.validation_batches
        self._recorder.trace.has_cut_loaders |= most is not None and self._length > most
        return itertools.islice(self._batches(), most)

    def run_batch(self, batch: Any) -> None:
        recorder, trains = self._recorder, is_training_loader(self._loader)
        optimizers = optimizers_in(self._stage.optimizer)
        recorder.start_batch(trains, optimizers)
        recorder.follow_rates(self._schedules, optimizers)
        recorder.reach_batch(self._batches_run, self._length, trains)
        self._batches_run += 1
        self._run_batch(batch)
        if trains:
            # A pipeline shows a smoothed loss.
            loss = self._stage.batch_metrics.get("loss") if self._is_pipeline else self._stage.loss
            recorder.end_step(as_number(loss))
            if self._extent and len(recorder.epoch.steps) == self._extent.batches:
                recorder.trace.plan.setdefault(BATCHES, self._planned_batches())

    def _find_schedules(self) -> list[Schedule]:
        formulas: list[Any] = [
            callback for callback in callbacks_of(self._stage) if isinstance(callback, RateFormula)
        ]
        state = self._stage.state
        return schedules_of(members_of(self._stage.scheduler)) + [
            Schedule(partial(formula.update_optimizer, state), partial(_numbers_in, formula))
            for formula in formulas
        ]

    def end_loader(self) -> None:
        """Before the callbacks of the epoch's end decide anything."""
        self._end_loader()
        stage, loader = self._stage, self._loader
        if self._is_pipeline and is_training_loader(loader):
            return
        metrics: Any = stage.epoch_metrics.get(loader, {})
        flat = getattr(stage.state, "epoch_metrics", None) or {}  # as 20.x has them
        for name, value in numeric_items(metrics).items():
            if not (CLOCKED.search(whole := f"{loader}/{name}") or _RATES.search(whole)):
                self._recorder.trace.scores.add(whole)
            if (scripted := self._recorder.score(whole, value)) is None:
                continue
            if f"{loader}_{name}" in flat:
                flat[f"{loader}_{name}"] = scripted
            else:
                metrics[name] = scripted

    def _planned_batches(self) -> float:
        loaders = self._stage.loaders.items()
        total = sum(length_or_inf(loader) for name, loader in loaders if is_training_loader(name))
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
        left = self._stage.epochs_left if is_cut else 0
        is_open = left > sys.maxsize // 2 or (left and self._is_pipeline)
        trace.plan[EPOCHS] = math.inf if is_open else len(trace.epochs) + left
        trace.has_cut_epochs = left > 0
        if is_cut:
            self._trainer.should_stop = True


def _numbers_in(callback: Any) -> str:
    return repr(numeric_items(vars(callback)))
