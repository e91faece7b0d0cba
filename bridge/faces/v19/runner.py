"""`Runner`: takes a 19.x experiment through its stages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.config.records import dump_base_experiment_code
from bridge.faces.v19.components import process_components
from bridge.faces.v19.experiment import BaseExperiment, Experiment
from bridge.faces.v19.stage import ExperimentStage
from bridge.faces.v19.state import RunnerState
from bridge.faces.v19.utils.devices import any2device
from bridge.runtime.events import LoopMethod, fire, refuse_loop_overrides
from bridge.runtime.launch import run_stage
from bridge.utils.seeding import set_global_seed


class Runner(ABC):
    """Subclass it with `forward`. Each stage is one fit of a Lightning Trainer."""

    _run_epoch = LoopMethod()
    _run_loader = LoopMethod()

    def __init__(self, model: Any = None, device: Any = None) -> None:
        self.model, self.device = model, device
        self.experiment: Any = None
        self.state: Any = None
        self.callbacks: Any = None
        self.loggers: Any = None
        self._check_run = False

    @abstractmethod
    def forward(self, batch: Mapping[str, Any]) -> Any:
        """The model's outputs for a batch that is on the device, by name."""

    def predict_batch(self, batch: Any) -> Any:
        return self.forward(self._batch2device(batch, self.device))

    def _batch2device(self, batch: Any, device: Any) -> Any:
        return any2device(batch, device)

    def _get_experiment_components(self, stage: str | None = None) -> tuple[Any, ...]:
        experiment = self.experiment
        set_global_seed(experiment.initial_seed)
        model = experiment.get_model(stage)
        criterion, optimizer, scheduler = experiment.get_experiment_components(model, stage)
        return process_components(
            model, criterion, optimizer, scheduler, experiment.distributed_params, self.device
        )

    def _prepare_for_stage(self, stage: str) -> None:
        """Build a stage's components and a new state. The counters carry over."""
        earlier, seed = self.state, self.experiment.initial_seed
        set_global_seed(seed)
        self.experiment._unsaved_best = getattr(earlier, "_unsaved_best", None)
        self.model, *others, self.device = self._get_experiment_components(stage)
        fields = {
            **self.experiment.get_state_params(stage),
            **dict(zip(("criterion", "optimizer", "scheduler"), others, strict=True)),
            **({} if earlier is None else {"step": earlier.step, "epoch": earlier.epoch}),
            "stage": stage,
            "model": self.model,
            "device": self.device,
        }
        self.state = RunnerState(**fields)
        self.state._unsaved_best = self.experiment._unsaved_best
        set_global_seed(seed)

    def _run_event(self, event: str, moment: str | None) -> None:
        """Loggers come first at a start, and last otherwise."""
        name = f"on_{event}" if moment is None else f"on_{event}_{moment}"
        groups = (self.loggers, self.callbacks)
        getattr(self.state, f"{name}_pre")()
        for group in groups if moment == "start" else reversed(groups):
            fire((group or {}).values(), name, self.state)
        getattr(self.state, f"{name}_post")()

    def _run_batch(self, batch: Any) -> None:
        state, timer = self.state, self.state.timer
        state.step += state.batch_size
        state.input = batch = self._batch2device(batch, self.device)
        timer.stop("_timers/data_time")
        self._run_event("batch", moment="start")
        timer.start("_timers/model_time")
        state.output = self.forward(batch)
        for name in ("_timers/model_time", "_timers/batch_time"):
            timer.stop(name)
        self._run_event("batch", moment="end")

    def _run_stage(self, stage: str) -> None:
        run_stage(ExperimentStage(self, stage))

    def _handle_exception(self, exception: BaseException) -> None:
        """Raise it again, unless a callback has cleared `need_reraise_exception`."""
        if self.state is None or self.loggers is None:
            raise exception
        self.state.exception = exception
        self._run_event("exception", moment=None)
        if self.state.need_reraise_exception:
            raise exception

    def run_experiment(self, experiment: Experiment, check: bool = False) -> Runner:
        """Run every stage; with `check`, only a few batches of a few epochs."""
        refuse_loop_overrides(self, ("_run_epoch", "_run_loader"))
        self.experiment, self._check_run = experiment, check
        self.callbacks = self.loggers = None
        if isinstance(experiment, BaseExperiment) and experiment.logdir is not None:
            dump_base_experiment_code(Path.cwd(), experiment.logdir)
        try:
            for stage in experiment.stages:
                self._run_stage(stage)
        except (Exception, KeyboardInterrupt) as exception:
            self._handle_exception(exception)
        return self
