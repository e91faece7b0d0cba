"""`IRunner`: the state of a 22.x run, and what the runner itself does at each event."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bridge.base.distributed import get_world_size
from bridge.base.numbers import numeric_items
from bridge.base.ranks import loop_rank, loop_size
from bridge.base.secrets import without_credentials
from bridge.base.state import keys
from bridge.data.loaders import DeviceLoader
from bridge.errors import BridgeError, UsageError
from bridge.generations.v22 import misc
from bridge.generations.v22.callback import ICallback
from bridge.generations.v22.loggers import ILogger
from bridge.generations.v22.stage import ExperimentStage
from bridge.generations.v22.state import ExperimentRunnerState
from bridge.runtime.events import LoopMethod, fire, refuse_loop_overrides
from bridge.runtime.loop.launch import run_stage
from bridge.utils.loaders import length_of, measured_batch_size, set_sampler_epoch
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed
from bridge.utils.unread import BatchValues

Metrics = dict[str, Any]


class IRunnerError(BridgeError):
    """A run that cannot go on as it is set up."""


class IRunner(ExperimentRunnerState, ICallback, ILogger, ABC):
    """Subclass it with `get_*` methods and `handle_batch`, then call `run()`."""

    _state_keys = keys(
        "epoch_step batch_step sample_step loader_batch_len loader_sample_len "
        "experiment_metrics loader_key is_train_loader is_valid_loader is_infer_loader "
        "loader_batch_size loader_batch_step loader_sample_step batch_size batch_metrics "
        "loader_metrics epoch_metrics need_early_stop",
        epochs_run="_epochs_run",
        skipped_loaders="_skipped_loaders",
    )
    _run_experiment = LoopMethod()
    _run_epoch = LoopMethod()
    _run_loader = LoopMethod()

    def __init__(self, model: Any = None, engine: Any = None) -> None:
        self.model, self.engine = model, engine
        self.criterion: Any = None
        self.optimizer: Any = None
        self.scheduler: Any = None
        self.loaders: Any = None
        self.callbacks: dict[Any, Any] = {}
        self.loggers: dict[str, Any] = {}

        self.loader: Any = None
        self.loader_key: Any = None
        self.is_train_loader = self.is_valid_loader = False
        self.is_infer_loader = True
        self.loader_batch_size = self.loader_batch_len = self.loader_sample_len = 0
        self.batch: Any = None
        self.batch_size = 0

        self.epoch_step = self.batch_step = self.sample_step = 0
        self.loader_batch_step = self.loader_sample_step = 0
        self.batch_metrics: Metrics = defaultdict(None)
        self.loader_metrics: Metrics = defaultdict(None)
        self.epoch_metrics: Metrics = defaultdict(None)
        self.experiment_metrics: dict[int, Metrics] = defaultdict(None)

        self.exception: Any = None
        self.need_early_stop = False
        self._epochs_run = 0
        self._skipped_loaders: list[str] = []
        self._local_rank = self._world_size = -1

    # What a subclass supplies

    @property
    def seed(self) -> int:
        return 42

    @property
    def hparams(self) -> Mapping[str, Any]:
        return {}

    @abstractmethod
    def get_engine(self) -> Any: ...

    @abstractmethod
    def get_loaders(self) -> Mapping[str, Any]: ...

    @abstractmethod
    def get_model(self) -> Any: ...

    @abstractmethod
    def handle_batch(self, batch: Any) -> None:
        """Run the model, and leave in `self.batch` what the callbacks need."""

    def get_criterion(self) -> Any:
        return None

    def get_optimizer(self, model: Any) -> Any:
        return None

    def get_scheduler(self, optimizer: Any) -> Any:
        return None

    def get_callbacks(self) -> Any:
        return {}

    def get_loggers(self) -> dict[str, Any]:
        return {}

    # The runner as a logger that stands for all of its loggers

    def log_artifact(self, *args: Any, **kwargs: Any) -> None:
        self.__tell_loggers("log_artifact", *args, **kwargs, runner=self)

    def log_image(self, tag: str, image: Any, *args: Any, **kwargs: Any) -> None:
        if self.engine is not None:
            self.engine._host.log_image(f"{self.loader_key}/{tag}", image)
        self.__tell_loggers("log_image", tag, image, *args, **kwargs, runner=self)

    def log_hparams(self, *args: Any, **kwargs: Any) -> None:
        self.__tell_loggers("log_hparams", *args, **kwargs, runner=self)

    def log_metrics(self, *args: Any, **kwargs: Any) -> None:
        self.__tell_loggers("log_metrics", *args, **kwargs, runner=self)

    def flush_log(self) -> None:
        self.__tell_loggers("flush_log")

    def close_log(self) -> None:
        self.__tell_loggers("close_log")

    def __tell_loggers(self, method: str, /, *args: Any, **kwargs: Any) -> None:
        is_muted = self.engine is not None and not self.engine._host.keeps_curves
        for logger in () if is_muted else self.loggers.values():
            getattr(logger, method)(*args, **kwargs)

    # Building

    def __reseed(self) -> None:
        set_global_seed(self.seed + max(loop_rank(), 0) + self.epoch_step)

    def _setup_loaders(self) -> None:
        self.__reseed()
        self.loaders = self.__prepared(dict(self.get_loaders()))

    def _setup_model(self) -> Any:
        self.model = self.get_model()
        return self.model

    def _setup_criterion(self) -> Any:
        self.criterion = self.get_criterion()
        return self.criterion

    def _setup_optimizer(self, model: Any = None) -> Any:
        self.model = self.model if model is None else model
        self.optimizer = self.get_optimizer(model=self.model)
        return self.optimizer

    def _setup_scheduler(self, optimizer: Any = None) -> Any:
        self.optimizer = self.optimizer if optimizer is None else optimizer
        self.scheduler = self.get_scheduler(optimizer=self.optimizer)
        return self.scheduler

    def _setup_components(self) -> None:
        self.__reseed()
        self.model = self._setup_model()
        if self.model is None:
            raise UsageError("the runner has no model", fix="pass `model=`, or write `get_model`")
        self.criterion = self._setup_criterion()
        self.optimizer = self._setup_optimizer(model=self.model)
        self.scheduler = self._setup_scheduler(optimizer=self.optimizer)
        self.model, self.optimizer = self.__prepared(self.model), self.__prepared(self.optimizer)

    def __prepared(self, component: Any) -> Any:
        if isinstance(component, dict):
            return {key: self.engine.prepare(member) for key, member in component.items()}
        return self.engine.prepare(component)

    def _setup_callbacks(self) -> None:
        self.__reseed()
        self.callbacks = misc.sort_callbacks_by_order(self.get_callbacks())
        misc.check_callbacks(self.callbacks, self.criterion, self.optimizer, self.scheduler)

    # Events

    def on_experiment_start(self, runner: IRunner) -> None:
        self.epoch_step = self.batch_step = self.sample_step = self._epochs_run = 0
        self.exception, self.need_early_stop = None, False
        self.engine.setup(local_rank=self._local_rank, world_size=self._world_size)
        self.loggers = self.get_loggers() if self.engine.is_main_process else {}
        self.log_hparams(hparams=without_credentials(self.hparams))
        with self.engine.local_main_process_first():
            self._setup_loaders()
        self._setup_components()
        self._setup_callbacks()

    def on_epoch_start(self, runner: IRunner) -> None:
        self.epoch_step += 1
        self._epochs_run += 1
        self.epoch_metrics = defaultdict(None, _epoch_={})
        self._skipped_loaders = []
        for name, loader in self.loaders.items():
            _check_loader(name, loader, check_name=False)
        self.__reseed()

    def on_loader_start(self, runner: IRunner) -> None:
        _check_loader(self.loader_key, self.loader, check_name=True)
        self.is_train_loader = self.loader_key.startswith("train")
        self.is_valid_loader = self.loader_key.startswith("valid")
        self.is_infer_loader = self.loader_key.startswith("infer")
        self.loader_batch_size = misc.get_loader_batch_size(self.loader)
        self.loader_batch_len = length_of(self.loader) or 0
        self.loader_sample_len = misc.get_loader_num_samples(self.loader)
        self.loader_batch_step = self.loader_sample_step = 0
        self.loader_metrics = defaultdict(None)
        self.__reseed()
        maybe_recursive_call(self.model, "train", mode=self.is_train_loader)
        # A loader that the engine prepared hid its sampler from Catalyst.
        if not isinstance(self.loader, DeviceLoader):
            set_sampler_epoch(self.loader, self.epoch_step)

    def on_batch_start(self, runner: IRunner) -> None:
        size = measured_batch_size(self.batch)
        self.batch_size = (self.loader_batch_size or 1) if size is None else size
        ranks = loop_size()
        self.batch_step += ranks
        self.loader_batch_step += ranks
        self.sample_step += ranks * self.batch_size
        self.loader_sample_step += ranks * self.batch_size
        self.batch_metrics = BatchValues()

    def on_batch_end(self, runner: IRunner) -> None:
        self.log_metrics(metrics=self.batch_metrics, scope="batch")

    def on_loader_end(self, runner: IRunner) -> None:
        self.loader_metrics.update(self.engine.mean_reduce_ddp_metrics(self.loader_metrics))
        self.log_metrics(metrics=self.loader_metrics, scope="loader")
        metrics = self.loader_metrics
        self.epoch_metrics[self.loader_key] = {**metrics, **numeric_items(metrics)}

    def on_epoch_end(self, runner: IRunner) -> None:
        self.log_metrics(metrics=self.epoch_metrics, scope="epoch")
        self.experiment_metrics[self.epoch_step] = self.epoch_metrics.copy()
        self.flush_log()

    def on_experiment_end(self, runner: IRunner) -> None:
        self.flush_log()
        self.close_log()
        self.engine.cleanup()

    def on_exception(self, runner: IRunner) -> None:
        raise self.exception

    def _run_event(self, event: str) -> None:
        """The runner's own hook comes first at a start, and last otherwise."""
        is_start = event.endswith("_start")
        if is_start:
            getattr(self, event)(self)
        fire(self.callbacks.values(), event, self)
        if not is_start:
            getattr(self, event)(self)

    # Running

    def _run_local(self, local_rank: int = -1, world_size: int = 1) -> None:
        self._local_rank, self._world_size = local_rank, world_size
        run_stage(ExperimentStage(self))

    def _run(self) -> None:
        self.engine = self.get_engine()
        self.engine.spawn(self._run_local)

    def run(self) -> IRunner:
        """Run the experiment under a Lightning Trainer, and return the runner."""
        refuse_loop_overrides(self, ("_run_experiment", "_run_epoch", "_run_loader"))
        try:
            self._run()
        except (Exception, KeyboardInterrupt) as exception:
            ExperimentStage(self).fail(exception)
        return self


def _check_loader(name: str, loader: Any, check_name: bool) -> None:
    is_share = check_name and get_world_size() > 1  # as it starts; a rank's share may be empty
    if length_of(loader) == 0 and not is_share:
        raise IRunnerError(f"the loader `{name}` is empty", fix="check its dataset and `drop_last`")
    if check_name and not name.startswith(("train", "valid", "infer")):
        raise UsageError(
            f"the loader `{name}` is of no known kind",
            fix="start its name with train, valid or infer",
        )
