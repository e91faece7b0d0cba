"""`Runner`: takes a 19.x experiment through its stages."""

from __future__ import annotations

from abc import ABC
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from bridge.base.introspection import is_ours
from bridge.config.records import dump_base_experiment_code
from bridge.generations.experiments.devices import any2device
from bridge.generations.v19 import events, resuming
from bridge.generations.v19.components import process_components
from bridge.generations.v19.experiment import BaseExperiment, Experiment
from bridge.generations.v19.release import quirks
from bridge.generations.v19.stage import ExperimentStage
from bridge.generations.v19.state import RunnerState
from bridge.notices import notify
from bridge.runtime.events import LoopMethod, refuse_loop_overrides
from bridge.runtime.host import DETACHED
from bridge.runtime.loop.launch import run_stage
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed


class Runner(ABC):
    """Subclass it with `forward`; before 19.09.4, `predict_batch`. A stage is one Trainer's fit."""

    experiment_fn: Any = Experiment
    state_fn: Any = RunnerState
    _run_epoch = LoopMethod()
    _run_loader = LoopMethod()
    _model: Any = None
    _device: Any = None
    _host = DETACHED

    def __init__(self, model: Any = None, device: Any = None) -> None:
        self._model, self._device = model, device
        self.experiment: Any = None
        self.state: Any = None
        self.callbacks: Any = None
        self.loggers: Any = None
        if quirks().runner_holds_loaders:
            self.loaders: Any = None
        self._check_run = False

    @property
    def model(self) -> Any:
        return self._model

    @model.setter
    def model(self, value: Any) -> None:
        self._model = value
        self.__follow_device()

    @property
    def device(self) -> Any:
        return self._device

    @device.setter
    def device(self, value: Any) -> None:
        self._device = value
        self.__follow_device()

    def __follow_device(self) -> None:
        if quirks().moves_model_on_assignment and None not in (self._model, self._device):
            maybe_recursive_call(self._model, "to", device=self._device)

    # Batches

    def forward(self, batch: Mapping[str, Any], **kwargs: Any) -> Any:
        """The model's outputs for a batch that is on the device, by name."""
        method = quirks().forward_method
        raise NotImplementedError(f"{type(self).__name__} has no `{method}`; write one")

    def predict_batch(self, batch: Any, **kwargs: Any) -> Any:
        with torch.set_grad_enabled(
            torch.is_grad_enabled() and not quirks().predicts_without_gradients
        ):
            return self.forward(self._batch2device(batch, self.device), **kwargs)

    def _batch2device(self, batch: Any, device: Any) -> Any:
        return any2device(batch, device)

    def _run_batch_train_step(self, batch: Any) -> None:
        self.state.output = getattr(self, quirks().forward_method)(batch)

    def _run_batch(self, batch: Any) -> None:
        state = self.state
        state.step += state.batch_size
        state.input = batch = self._batch2device(batch, self.device)
        if quirks().run_batch_fires_events:
            events.around_batch(self, lambda moved: self._run_batch_train_step(batch=moved), batch)
        else:
            self._run_batch_train_step(batch=batch)

    # Stages

    def __reseed(self) -> None:
        if quirks().reseeds:
            set_global_seed(self.experiment.initial_seed)

    def _get_experiment_components(self, stage: str | None = None) -> tuple[Any, ...]:
        experiment = self.experiment
        self.__reseed()
        model = experiment.get_model(stage)
        criterion, optimizer, scheduler = experiment.get_experiment_components(model, stage)
        return process_components(
            model, criterion, optimizer, scheduler, experiment.distributed_params, self.device
        )

    def _get_state(
        self, stage: str, model: Any, criterion: Any, optimizer: Any, scheduler: Any, device: Any
    ) -> Any:
        fields = dict(self.experiment.get_state_params(stage))
        fields |= self.__carried_over(fields)
        if quirks().resumes_inside_stage:
            fields["resume"] = resuming.resume_of(self.experiment, stage, fields.get("resume"))
        fields |= {"criterion": criterion, "optimizer": optimizer, "scheduler": scheduler}
        return self.state_fn(**fields | {"stage": stage, "model": model, "device": device})

    def __carried_over(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        earlier, release = self.state, quirks()
        declined = not fields.get("migrate_from_previous_stage", True)
        if earlier is None or (declined and release.resumes_inside_stage):
            return {}
        epoch = earlier.epoch + release.epochs_skipped_between_stages
        return {"step": earlier.step, "epoch": epoch}

    def _get_callbacks(self, stage: str) -> tuple[Any, Any]:
        return events.split_callbacks(self.experiment.get_callbacks(stage))

    def _prepare_for_stage(self, stage: str) -> None:
        """Build a stage's components and a new state. The counters carry over."""
        self.__reseed()
        self.experiment._unsaved_best = getattr(self.state, "_unsaved_best", None)
        self.model, criterion, optimizer, scheduler, self.device = self._get_experiment_components(
            stage
        )
        self._model = self._host.parallelize(self.model)
        parts = {"criterion": criterion, "optimizer": optimizer, "scheduler": scheduler}
        self.state = self._get_state(stage=stage, model=self.model, device=self.device, **parts)
        self.state._unsaved_best = self.experiment._unsaved_best
        if quirks().state_owns_loggers:
            self.state.loggers = self.loggers = events.loggers_of(self.state)
        self.__reseed()
        if quirks().runner_holds_loaders:
            events.take_callbacks(self, stage)
            self.__reseed()
            self.loaders = self.experiment.get_loaders(stage=stage)

    _prepare_state = _prepare_for_stage

    def _prepare_for_epoch(self, stage: str, epoch: int) -> None:
        """From 20.01.3, override it to change `loaders` after an epoch's start event."""

    def _run_event(self, event: str, moment: str | None = None) -> None:
        events.notify_listeners(self, event if moment is None else f"{event}_{moment}")

    def _run_stage(self, stage: str) -> None:
        run_stage(ExperimentStage(self, stage))

    def _handle_exception(self, exception: BaseException) -> None:
        """Raise it again, unless a callback has cleared `need_reraise_exception`."""
        if self.state is None or self.callbacks is None:
            raise exception
        self.state.exception = exception
        events.announce_exception(self)
        if self.state.need_reraise_exception:
            raise exception

    def __warn_of_idle_override(self) -> None:
        """The two methods swapped roles, so a wrong release would train on another forward pass."""
        used = quirks().forward_method
        idle = "predict_batch" if used == "forward" else "forward"
        if is_ours(getattr(self, used)) and not is_ours(getattr(self, idle)):
            notify(f"this Catalyst trains through `{used}`, not through your runner's `{idle}`")

    def run_experiment(self, experiment: Experiment, check: bool = False) -> Runner:
        """Run every stage; with `check`, only a few batches of a few epochs."""
        refuse_loop_overrides(self, ("_run_epoch", "_run_loader"))
        self.__warn_of_idle_override()
        self.experiment, self._check_run = experiment, check
        self.callbacks = self.loggers = None
        is_notebook = isinstance(experiment, BaseExperiment)
        if quirks().copies_notebook_code and is_notebook and experiment.logdir is not None:
            dump_base_experiment_code(Path.cwd(), experiment.logdir)
        try:
            for stage in resuming.stages_to_run(experiment):
                self._run_stage(stage)
        except (Exception, KeyboardInterrupt) as exception:
            self._handle_exception(exception)
        return self
