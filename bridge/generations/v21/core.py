"""`IRunner`: the state of a 21.x run, and what the runner itself does at each event."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from bridge.base.numbers import as_number, numeric_items
from bridge.base.ranks import loop_rank, loop_size
from bridge.base.secrets import without_credentials
from bridge.base.state import keys
from bridge.errors import BridgeError, UsageError
from bridge.generations.common.loaders import validate_loaders
from bridge.generations.v21 import misc
from bridge.generations.v21.callback import ICallback
from bridge.generations.v21.loggers import ILogger, Position, ignores_batches
from bridge.generations.v21.release import quirks
from bridge.generations.v21.stage import RunnerStage
from bridge.generations.v21.state import StagedRunnerState
from bridge.notices import notify
from bridge.runtime.data_parallel import unwrapped
from bridge.runtime.events import LoopMethod, fire, refuse_loop_overrides, sort_by_order
from bridge.runtime.loop.launch import run_stage
from bridge.utils.loaders import (
    length_of,
    measured_batch_size,
    nominal_batch_size,
    set_sampler_epoch,
)
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed
from bridge.utils.unread import BatchValues

Metrics = dict[str, Any]


class RunnerError(BridgeError):
    """A run that cannot go on as it is set up."""


class ITrial:
    """Marks a trial of a search for hyperparameters."""


class IRunner(StagedRunnerState, ICallback, ILogger, ABC):
    """Subclass it with `stages`, `get_*` methods and `handle_batch`, then call `run()`."""

    _state_keys = keys(
        "global_epoch_step global_batch_step global_sample_step stage_epoch_step "
        "stage_batch_step stage_sample_step loader_batch_len loader_sample_len loader_key "
        "is_train_loader is_valid_loader is_infer_loader loader_batch_size loader_batch_step "
        "loader_sample_step batch_size batch_metrics loader_metrics epoch_metrics "
        "need_early_stop",
        skipped_loaders="_skipped_loaders",
    )
    _run_epoch = LoopMethod()
    _run_loader = LoopMethod()
    _imposed_stage_len: int | None = None

    def __init__(self, model: Any = None, engine: Any = None) -> None:
        self.model, self.engine = model, engine
        self.trial: Any = None
        self.criterion: Any = None
        self.optimizer: Any = None
        self.scheduler: Any = None
        self.loaders: Any = None
        self.callbacks: dict[Any, Any] = {}
        self.loggers: dict[str, Any] = {}

        self.run_key: Any = None
        self.stage_key, self.is_infer_stage, self.stage_epoch_len = "infer", True, 0
        self.loader: Any = None
        self.loader_key: Any = None
        self.is_train_loader, self.is_valid_loader, self.is_infer_loader = False, False, True
        self.loader_batch_size = self.loader_batch_len = self.loader_sample_len = 0
        self.batch: Any = None
        self.batch_size = 0

        self.global_epoch_step = self.global_batch_step = self.global_sample_step = 0
        self.stage_epoch_step = self.stage_batch_step = self.stage_sample_step = 0
        self.loader_batch_step = self.loader_sample_step = 0
        self.batch_metrics: Metrics = defaultdict(None)
        self.loader_metrics: Metrics = defaultdict(None)
        self.epoch_metrics: Metrics = defaultdict(None)

        self.exception: Any = None
        self.need_early_stop = False
        self._resumed_from: list[str] = []
        self._skipped_loaders: list[str] = []
        self._stage_rank = self._stage_world_size = -1

    # What a subclass supplies

    @property
    def seed(self) -> int:
        return 42

    @property
    def name(self) -> str:
        return "IRunner"

    @property
    def hparams(self) -> Mapping[str, Any]:
        return {}

    @property
    @abstractmethod
    def stages(self) -> Iterable[str]: ...

    @abstractmethod
    def get_engine(self) -> Any: ...

    @abstractmethod
    def get_loaders(self, stage: str) -> Mapping[str, Any]: ...

    @abstractmethod
    def get_model(self, stage: str) -> Any: ...

    @abstractmethod
    def handle_batch(self, batch: Any) -> None:
        """Run the model, and leave in `self.batch` what the callbacks need."""

    def get_stage_len(self, stage: str) -> int:
        return 1

    def get_trial(self) -> Any:
        return None

    def get_loggers(self) -> dict[str, Any]:
        return {}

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
        return {name: getattr(self, name) for name in Position._fields}

    def log_metrics(self, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("scope") == "batch" and all(map(ignores_batches, self.loggers.values())):
            return
        self.__tell_loggers("log_metrics", *args, **kwargs, **self._log_defaults)

    def log_image(self, tag: str, image: Any, *args: Any, **kwargs: Any) -> None:
        if self.engine is not None:
            self.engine._host.log_image(f"{self.loader_key}/{tag}", image)
        self.__tell_loggers("log_image", tag, image, *args, **kwargs, **self._log_defaults)

    def log_artifact(self, *args: Any, **kwargs: Any) -> None:
        self.__tell_loggers("log_artifact", *args, **kwargs, **self._log_defaults)

    def log_hparams(self, *args: Any, **kwargs: Any) -> None:
        keys = {"run_key": self.run_key, "stage_key": self.stage_key}
        self.__tell_loggers("log_hparams", *args, **kwargs, **keys)

    def flush_log(self) -> None:
        self.__tell_loggers("flush_log")

    def close_log(self, *args: Any, **kwargs: Any) -> None:
        self.__tell_loggers("close_log", *args, **kwargs)

    def __tell_loggers(self, method: str, /, *args: Any, **kwargs: Any) -> None:
        is_muted = self.engine is not None and not self.engine._host.keeps_curves
        for logger in () if is_muted else self.loggers.values():
            getattr(logger, method)(*args, **kwargs)

    # Building

    def __reseed(self) -> None:
        rank = max(loop_rank(), quirks().lowest_seed_rank)
        # NumPy takes no negative seed, which `seed=0` would give before the first epoch.
        set_global_seed((self.seed + rank + self.global_epoch_step) % 2**32)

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
            **{f"{it}_fn": getattr(self, f"_get_{it}") for it in kinds}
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

    def on_experiment_start(self, runner: Any) -> None:
        self.run_key = self.name
        self.global_epoch_step = self.global_batch_step = self.global_sample_step = 0
        self.exception, self.need_early_stop = None, False
        self.trial, self.engine = self.get_trial(), self.get_engine()
        self.loggers = self.get_loggers() if self.engine.is_master_process else {}
        self.log_hparams(hparams=without_credentials(self.hparams), scope="experiment")

    def on_stage_start(self, runner: Any) -> None:
        self.is_infer_stage = self.stage_key.startswith("infer")
        own, imposed = self.get_stage_len(stage=self.stage_key), self._imposed_stage_len
        self.stage_epoch_len = own if imposed is None else imposed
        self.stage_epoch_step = self.stage_batch_step = self.stage_sample_step = 0
        self._resumed_from = []
        self.engine.ddp_sync_run(self._setup_loaders)
        self._setup_components()
        self._setup_callbacks()
        self.log_hparams(hparams=without_credentials(self.hparams), scope="stage")

    def on_epoch_start(self, runner: Any) -> None:
        self.global_epoch_step += 1
        self.stage_epoch_step += 1
        self.epoch_metrics = defaultdict(None, _epoch_={})
        self._skipped_loaders = []
        for name, loader in self.loaders.items():
            _refuse_empty(name, loader)
        self.__reseed()

    def on_loader_start(self, runner: Any) -> None:
        name, loader = self.loader_key, self.loader
        if self.engine.world_size == 1:  # a rank's share may be empty
            _refuse_empty(name, loader)
        self.is_train_loader, self.is_valid_loader = map(name.startswith, ("train", "valid"))
        self.is_infer_loader = not (self.is_train_loader or self.is_valid_loader)
        if self.is_infer_loader and not name.startswith("infer"):
            notify(f"the loader `{name}` runs without gradients, as one named infer does")
        self.loader_batch_size = nominal_batch_size(loader) or 0
        self.loader_batch_len = length_of(loader) or 0
        self.loader_sample_len = misc.sample_count(loader)
        self.loader_batch_step = self.loader_sample_step = 0
        self.loader_metrics = defaultdict(None)
        self.__reseed()
        maybe_recursive_call(self.model, "train", mode=self.is_train_loader)
        set_sampler_epoch(loader, self.stage_epoch_step)
        self.loader = self.engine.autocast_loader(loader)

    def on_batch_start(self, runner: Any) -> None:
        self.batch = self.engine.sync_device(tensor_or_module=self.batch)
        size = measured_batch_size(self.batch)
        self.batch_size = (self.loader_batch_size or 1) if size is None else size
        ranks = loop_size()
        self.global_batch_step += ranks
        self.stage_batch_step += ranks
        self.loader_batch_step += ranks
        self.global_sample_step += ranks * self.batch_size
        self.stage_sample_step += ranks * self.batch_size
        self.loader_sample_step += ranks * self.batch_size
        self.batch_metrics = BatchValues()

    def on_batch_end(self, runner: Any) -> None:
        if quirks().batch_metrics_become_tensors:
            self.batch_metrics = {name: _as_tensor(it) for name, it in self.batch_metrics.items()}
        self.log_metrics(metrics=self.batch_metrics, scope="batch")

    def on_loader_end(self, runner: Any) -> None:
        self.loader_metrics.update(self.engine.sync_metrics(self.loader_metrics))
        self.log_metrics(metrics=self.loader_metrics, scope="loader")
        metrics = self.loader_metrics
        self.epoch_metrics[self.loader_key] = {**metrics, **numeric_items(metrics)}

    def on_epoch_end(self, runner: Any) -> None:
        self.log_metrics(metrics=self.epoch_metrics, scope="epoch")
        self.flush_log()

    def on_stage_end(self, runner: Any) -> None:
        if quirks().stage_end_drops_callbacks:
            self.callbacks, self.loaders = {}, {}
        self.engine.deinit_components(**{"runner": self} if quirks().deinit_takes_runner else {})
        if quirks().closes_logs_by_scope:
            self.close_log(scope="stage")

    def on_experiment_end(self, runner: Any) -> None:
        self.flush_log()
        self.close_log(**{"scope": "experiment"} if quirks().closes_logs_by_scope else {})

    def on_exception(self, runner: Any) -> None:
        raise self.exception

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
