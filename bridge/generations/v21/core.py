"""`IRunner`: the state of a 21.x run, and what the runner itself does at each event."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import torch

from bridge.base.numbers import as_number
from bridge.base.secrets import without_credentials
from bridge.base.state import keys
from bridge.errors import BridgeError, UsageError
from bridge.generations.common.loaders import validate_loaders
from bridge.generations.runners.state import RunnerState
from bridge.generations.v21 import misc
from bridge.generations.v21.callback import ICallback
from bridge.generations.v21.loggers import ILogger, Position, ignores_batches
from bridge.generations.v21.release import quirks
from bridge.generations.v21.stage import RunnerStage, StageRunner
from bridge.notices import notify
from bridge.runtime.data_parallel import unwrapped
from bridge.runtime.events import fire, refuse_loop_overrides, sort_by_order
from bridge.runtime.loop.launch import run_stage
from bridge.utils.loaders import (
    length_of,
    set_sampler_epoch,
)
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed

_read_position = operator.attrgetter(*Position._fields)


class RunnerError(BridgeError):
    """A run that cannot go on as it is set up."""


class ITrial:
    """Marks a trial of a search for hyperparameters."""


class IRunner(StageRunner, ICallback, ILogger, ABC):
    """Subclass it with `stages`, `get_*` methods and `handle_batch`, then call `run()`."""

    _state_keys = keys(
        "global_epoch_step global_batch_step global_sample_step stage_epoch_step "
        "stage_batch_step stage_sample_step"
    )

    def __init__(self, model: Any = None, engine: Any = None) -> None:
        self._init_runner_state(model, engine)
        self.trial = self.run_key = None
        self.stage_key, self.is_infer_stage, self.stage_epoch_len = "infer", True, 0
        self.global_epoch_step = self.global_batch_step = self.global_sample_step = 0
        self.stage_epoch_step = self.stage_batch_step = self.stage_sample_step = 0
        self._resumed_from = []
        self._stage_rank = self._stage_world_size = -1

    # What a subclass supplies, beside `stages` and `get_stage_len`

    @property
    def name(self) -> str:
        return "IRunner"

    @abstractmethod
    def get_engine(self) -> Any: ...

    @abstractmethod
    def get_loaders(self, stage: str) -> Mapping[str, Any]: ...

    @abstractmethod
    def get_model(self, stage: str) -> Any: ...

    @abstractmethod
    def handle_batch(self, batch: Any) -> None:
        """Run the model, and leave in `self.batch` what the callbacks need."""

    def get_trial(self) -> Any:
        return None

    def get_datasets(self, stage: str) -> Mapping[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} has no `get_datasets`; write one")

    def get_samplers(self, stage: Any = None) -> Mapping[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} has no `get_samplers`; write one")

    def get_criterion(self, stage: str) -> Any:
        return None

    def get_optimizer(self, stage: str, model: Any) -> Any:
        return None

    def get_scheduler(self, stage: str, optimizer: Any) -> Any:
        return None

    def get_callbacks(self, stage: str) -> Any:
        return {}

    # The runner as a logger that stands for all of its loggers

    @property
    def _log_defaults(self) -> dict[str, Any]:
        return dict(zip(Position._fields, _read_position(self), strict=True))

    def log_metrics(self, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("scope") == "batch" and all(map(ignores_batches, self.loggers.values())):
            return
        self._call_loggers("log_metrics", *args, **kwargs, **self._log_defaults)

    def log_image(self, tag: str, image: Any, *args: Any, **kwargs: Any) -> None:
        self._log_image_to_trainer(tag, image)
        self._call_loggers("log_image", tag, image, *args, **kwargs, **self._log_defaults)

    def log_artifact(self, *args: Any, **kwargs: Any) -> None:
        self._call_loggers("log_artifact", *args, **kwargs, **self._log_defaults)

    def log_hparams(self, *args: Any, **kwargs: Any) -> None:
        keys = {"run_key": self.run_key, "stage_key": self.stage_key}
        self._call_loggers("log_hparams", *args, **kwargs, **keys)

    def close_log(self, *args: Any, **kwargs: Any) -> None:
        self._call_loggers("close_log", *args, **kwargs)

    # Building

    def __reseed(self) -> None:
        set_global_seed(self._seed_at(self.global_epoch_step))

    def _get_model(self) -> Any:
        self.model = unwrapped(self.model)  # an earlier stage may have wrapped it
        self.model = unwrapped(self.get_model(stage=self.stage_key))
        if self.model is None:
            raise UsageError("the runner has no model", fix="pass `model=`, or write `get_model`")
        return self.model

    def _get_criterion(self) -> Any:
        self.criterion = self.get_criterion(stage=self.stage_key)
        return self.criterion

    def _get_optimizer(self, model: Any = None) -> Any:
        self.model = self.model if model is None else model
        self.optimizer = self.get_optimizer(stage=self.stage_key, model=self.model)
        return self.optimizer

    def _get_scheduler(self, optimizer: Any = None) -> Any:
        self.optimizer = self.optimizer if optimizer is None else optimizer
        self.scheduler = self.get_scheduler(stage=self.stage_key, optimizer=self.optimizer)
        return self.scheduler

    def _setup_loaders(self) -> None:
        self.__reseed()
        self.loaders = validate_loaders(self.get_loaders(stage=self.stage_key))

    def _setup_components(self) -> None:
        self.__reseed()
        kinds = ("model", "criterion", "optimizer", "scheduler")
        built = self.engine.init_components(
            **{f"{kind}_fn": getattr(self, f"_get_{kind}") for kind in kinds}
        )
        self.model, self.criterion, self.optimizer, self.scheduler = built
        self.model = self.engine._host.parallelize(self.model)

    def _setup_callbacks(self) -> None:
        self.__reseed()
        ordered = sort_by_order(self.get_callbacks(self.stage_key))
        self.callbacks = misc.filter_callbacks_by_node(ordered)
        self._check_callbacks()

    def _check_callbacks(self) -> None:
        parts = {name: getattr(self, name) for name in ("criterion", "optimizer", "scheduler")}
        if not self.is_infer_stage and (names := misc.undriven(self.callbacks, **parts)):
            notify(f"no callback is there to drive the {', '.join(names)}; the runner's code must")

    # Events

    def on_experiment_start(self, runner: RunnerState) -> None:
        self.run_key = self.name
        self.global_epoch_step = self.global_batch_step = self.global_sample_step = 0
        self.exception, self.need_early_stop = None, False
        self.trial, self.engine = self.get_trial(), self.get_engine()
        self.loggers = self.get_loggers() if self.engine.is_master_process else {}
        self.log_hparams(hparams=without_credentials(self.hparams), scope="experiment")

    def on_stage_start(self, runner: RunnerState) -> None:
        self.is_infer_stage = self.stage_key.startswith("infer")
        own, imposed = self.get_stage_len(stage=self.stage_key), self._imposed_stage_len
        self.stage_epoch_len = own if imposed is None else imposed
        self.stage_epoch_step = self.stage_batch_step = self.stage_sample_step = 0
        self._resumed_from = []
        self.engine.ddp_sync_run(self._setup_loaders)
        self._setup_components()
        self._setup_callbacks()
        self.log_hparams(hparams=without_credentials(self.hparams), scope="stage")

    def on_epoch_start(self, runner: RunnerState) -> None:
        self.global_epoch_step += 1
        self.stage_epoch_step += 1
        self._reset_epoch_metrics()
        for name, loader in self.loaders.items():
            _refuse_empty(name, loader)
        self.__reseed()

    def on_loader_start(self, runner: RunnerState) -> None:
        name, loader = self.loader_key, self.loader
        if self.engine.world_size == 1:  # a rank's share may be empty
            _refuse_empty(name, loader)
        self._reset_loader_counters(misc.sample_count(loader))
        if self.is_infer_loader and not name.startswith("infer"):
            notify(f"the loader `{name}` runs without gradients, as one named infer does")
        self.__reseed()
        maybe_recursive_call(self.model, "train", mode=self.is_train_loader)
        set_sampler_epoch(loader, self.stage_epoch_step)
        self.loader = self.engine.autocast_loader(loader)

    def on_batch_start(self, runner: RunnerState) -> None:
        self.batch = self.engine.sync_device(tensor_or_module=self.batch)
        batches, samples = self._count_loader_batch()
        self.global_batch_step += batches
        self.stage_batch_step += batches
        self.global_sample_step += samples
        self.stage_sample_step += samples

    def on_batch_end(self, runner: RunnerState) -> None:
        if quirks().batch_metrics_become_tensors:
            self.batch_metrics = {
                name: _as_tensor(value) for name, value in self.batch_metrics.items()
            }
        self.log_metrics(metrics=self.batch_metrics, scope="batch")

    def on_loader_end(self, runner: RunnerState) -> None:
        self._publish_loader_metrics(self.engine.sync_metrics(self.loader_metrics))

    def on_epoch_end(self, runner: RunnerState) -> None:
        self.log_metrics(metrics=self.epoch_metrics, scope="epoch")
        self.flush_log()

    def on_stage_end(self, runner: RunnerState) -> None:
        if quirks().stage_end_drops_callbacks:
            self.callbacks, self.loaders = {}, {}
        self.engine.deinit_components(**{"runner": self} if quirks().deinit_takes_runner else {})
        if quirks().closes_logs_by_scope:
            self.close_log(scope="stage")

    def on_experiment_end(self, runner: RunnerState) -> None:
        self.flush_log()
        self.close_log(**{"scope": "experiment"} if quirks().closes_logs_by_scope else {})

    def _run_event(self, event: str) -> None:
        """The runner's own hook comes first at a start, and last at an end."""
        if "_start" in event:
            getattr(self, event)(self)
        fire(self.callbacks.values(), event, self)
        if "_end" in event or "_exception" in event:
            getattr(self, event)(self)

    # Running

    def _run_batch(self) -> None:
        self._run_event("on_batch_start")
        self.handle_batch(batch=self.batch)
        if quirks().moves_handled_batch:
            self.batch = self.engine.sync_device(self.batch)
        self._run_event("on_batch_end")

    def _run_stage(self, rank: int = -1, world_size: int = 1) -> None:
        self._stage_rank, self._stage_world_size = rank, world_size
        stage = RunnerStage(self)
        try:
            run_stage(stage)
        finally:
            stage.is_wrapped = True  # only `bridge.wrap` holds on to it beyond this point

    def _run_experiment(self) -> None:
        self._run_event("on_experiment_start")
        for stage in self.stages:
            self.stage_key = stage
            self.engine.spawn(self._run_stage)
        self._run_event("on_experiment_end")

    def run(self) -> IRunner:
        """Run each stage under a Lightning Trainer, and return the runner."""
        refuse_loop_overrides(self, ("_run_epoch", "_run_loader"))
        try:
            self._run_experiment()
        except (Exception, KeyboardInterrupt) as exception:
            RunnerStage(self).fail(exception)
        return self


def _refuse_empty(name: str, loader: Any) -> None:
    if length_of(loader) == 0:
        raise RunnerError(f"the loader `{name}` is empty", fix="check its dataset and `drop_last`")


def _as_tensor(metric: Any) -> Any:
    if isinstance(metric, torch.Tensor):
        return metric.detach()
    return metric if as_number(metric) is None else torch.tensor(metric)
