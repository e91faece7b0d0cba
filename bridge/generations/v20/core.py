"""`IRunner`: takes a 20.x experiment through its stages, each one fit of a Lightning Trainer."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from bridge.base.introspection import is_ours
from bridge.errors import UsageError
from bridge.generations.v20 import loop, resuming
from bridge.generations.v20.callback import ICallback
from bridge.generations.v20.callbacks.managers import ExceptionCallback
from bridge.generations.v20.preparation import StagePreparation
from bridge.generations.v20.release import quirks
from bridge.generations.v20.stage import ExperimentStage
from bridge.generations.v20.state import StageFields
from bridge.notices import notify
from bridge.releases.serving import served_function
from bridge.runtime.events import LoopMethod, fire, refuse_loop_overrides
from bridge.runtime.loop.launch import run_stage
from bridge.utils.misc import maybe_recursive_call

_EVENTS = [name for name in vars(ICallback) if name.startswith("on_")]
_HOOKS_BEFORE_EVENTS = ["_batch2device", "_init", "_prepare_for_stage", "_prepare_for_epoch"]


class IRunner(StagePreparation, StageFields, ICallback):
    """Subclass it with `_handle_batch`. Its `on_*` methods are called from 20.11 on."""

    _run_epoch = LoopMethod()
    _run_loader = LoopMethod()
    _experiment_fn: Any = None
    _model: Any = None
    _device: Any = None
    _state: Any = None
    _is_running = False

    def __init__(self, model: Any = None, device: Any = None, **kwargs: Any) -> None:
        self.experiment: Any = None
        self._unsaved = {}
        if quirks().has_state:
            self._model, self._device = model, device
        else:
            self._prepare_inner_state(model=model, device=device)
        if not quirks().runner_hears_events:
            self._init(**kwargs)
        elif kwargs:
            IRunner._init(self, **kwargs)

    def _init(self, **kwargs: Any) -> None:
        if kwargs:
            notify(f"{type(self).__name__} makes no use of the arguments {sorted(kwargs)}")

    @property
    def state(self) -> Any:
        """What callbacks get."""
        return self._state if quirks().has_state else self

    @state.setter
    def state(self, value: Any) -> None:
        self._state = value

    @property
    def model(self) -> Any:
        return self._model

    @model.setter
    def model(self, value: Any) -> None:
        members = value.values() if isinstance(value, dict) else [] if value is None else [value]
        if not all(isinstance(member, nn.Module) for member in members):
            raise TypeError(f"a model is an nn.Module or a dict of them, not {value!r}")
        self._model = value
        self.__place_model()

    @property
    def device(self) -> Any:
        return self._device

    @device.setter
    def device(self, value: Any) -> None:
        self._device = None if value is None else torch.device(value)
        self.__place_model()

    def __place_model(self) -> None:
        if self._model is not None and self._device is not None:
            self._model = maybe_recursive_call(self._model, "to", device=self._device)

    # Events

    def on_experiment_start(self, runner: StageFields) -> None:
        loop.seed_epoch(self)

    def on_stage_start(self, runner: StageFields) -> None:
        loop.seed_epoch(self)

    def on_epoch_start(self, runner: StageFields) -> None:
        loop.check_loaders(self)
        loop.seed_epoch(self)

    def on_loader_start(self, runner: StageFields) -> None:
        loop.enter_loader(self, self.loader)

    def on_batch_start(self, runner: StageFields) -> None:
        self.global_batch_step += 1
        loop.count_samples(self, self.input)

    def on_epoch_end(self, runner: StageFields) -> None:
        loop.advance_epoch(self)

    def on_exception(self, runner: StageFields) -> None:
        if self.exception is not None and not self.__has_exception_callback():
            raise self.exception

    def _run_event(self, event: str) -> None:
        """The runner's own hook comes last at an end, and first otherwise."""
        state, is_called, is_end = self.state, quirks().runner_hears_events, event.endswith("_end")
        if is_called and not is_end:
            getattr(self, event)(self)
        fire(state.callbacks.values(), event, state)
        if is_called and is_end:
            getattr(self, event)(self)

    # A batch

    def _batch2device(self, batch: Any, device: Any) -> Any:
        return served_function(20, "utils.any2device")(batch, device)

    def _handle_device(self, batch: Any) -> Any:
        return served_function(20, "utils.any2device")(batch, self.device)

    def _to_device(self, batch: Any) -> Any:
        """Move a batch by the hook that the release has."""
        if quirks().runner_hears_events:
            return self._handle_device(batch)
        return self._batch2device(batch, self.device)

    def _handle_batch(self, batch: Mapping[str, Any]) -> None:
        raise UsageError(f"{type(self).__name__} has no `_handle_batch`", fix="write one")

    def _run_batch_train_step(self, batch: Mapping[str, Any]) -> None:
        self.state.output = self.forward(batch)  # type: ignore[attr-defined]

    def _run_batch(self, batch: Any = None) -> None:
        release = quirks()
        if release.runner_hears_events:
            self.input = self._handle_device(batch=self.input)
        else:
            state = self.state
            loop.count_samples(state, batch)
            state.input = batch = self._batch2device(batch, self.device)
        self._run_event("on_batch_start")
        if release.forward_handles_batch:
            self._run_batch_train_step(batch=batch)
        else:
            self._handle_batch(batch=self.input if release.runner_hears_events else batch)
        self._run_event("on_batch_end")

    # The experiment

    def _prepare_for_epoch(self, stage: str, epoch: int) -> None:
        """Called after the epoch's start event, until 20.10.1."""

    def _run_stage(self, stage: str | None = None) -> None:
        run_stage(ExperimentStage(self, self.stage if stage is None else stage))

    def _run_experiment(self) -> None:
        if not quirks().runner_hears_events:
            for stage in resuming.stages_to_run(self.experiment):
                self._run_stage(stage)
            return
        self._run_event("on_experiment_start")
        for stage in resuming.stages_to_run(self.experiment):
            self.stage = stage
            self._run_stage()
        self._run_event("on_experiment_end")

    def run_experiment(self, experiment: Any = None) -> "IRunner":
        """Run every stage of the given experiment, or else of `self.experiment`."""
        self.experiment = experiment or self.experiment
        if self.experiment is None:
            raise UsageError("there is no experiment to run")
        refuse_loop_overrides(self, ("_run_epoch", "_run_loader"))
        self.__warn_of_idle_hooks()
        self._is_running = True
        try:
            self._run_experiment()
        except (Exception, KeyboardInterrupt) as exception:
            self._handle_exception(exception)
        finally:
            self._is_running = False
        return self

    def _handle_exception(self, exception: BaseException) -> None:
        if not (quirks().runner_hears_events or self.__has_exception_callback()):
            raise exception
        self.state.exception = exception
        self._run_event("on_exception")

    def __has_exception_callback(self) -> bool:
        callbacks = getattr(self.state, "callbacks", None) or {}
        return any(isinstance(callback, ExceptionCallback) for callback in callbacks.values())

    def __warn_of_idle_hooks(self) -> None:
        idle = _HOOKS_BEFORE_EVENTS if quirks().runner_hears_events else _EVENTS
        for name in idle:
            if not is_ours(getattr(self, name)):
                notify(f"this Catalyst never calls `{name}` of {type(self).__name__}")


class IStageBasedRunner(IRunner):
    """Asks the experiment for new loaders, components and callbacks in each stage."""

    def _prepare_for_stage(self, stage: str) -> None:
        if quirks().loaders_come_first:
            self.loaders = self._build_loaders(stage)
            self._build_stage(stage, loaders=self.loaders)
        else:
            self._build_stage(stage)
            self.state.loaders = self._build_loaders(stage)

    def on_stage_start(self, runner: StageFields) -> None:
        super().on_stage_start(runner)
        self._build_stage(self.stage, loaders=self._build_loaders(self.stage))
