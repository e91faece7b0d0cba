"""`IRunner`: the state of a 22.x run, and what the runner itself does at each event."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bridge.base.distributed import get_world_size
from bridge.base.secrets import without_credentials
from bridge.base.state import keys
from bridge.data.loaders import DeviceLoader
from bridge.errors import BridgeError, UsageError
from bridge.generations.runners.state import RunnerState
from bridge.generations.v22 import misc
from bridge.generations.v22.callback import ICallback
from bridge.generations.v22.loggers import ILogger
from bridge.generations.v22.stage import ExperimentStage, StageRunner
from bridge.runtime.events import LoopMethod, fire, refuse_loop_overrides
from bridge.runtime.loop.launch import run_stage
from bridge.utils.loaders import length_of, set_sampler_epoch
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed


class IRunnerError(BridgeError):
    """A run that cannot go on as it is set up."""


class IRunner(StageRunner, ICallback, ILogger, ABC):
    """Subclass it with `get_*` methods and `handle_batch`, then call `run()`."""

    _state_keys = keys(
        "epoch_step batch_step sample_step experiment_metrics", epochs_run="_epochs_run"
    )
    _run_experiment = LoopMethod()

    def __init__(self, model: Any = None, engine: Any = None) -> None:
        self._init_runner_state(model, engine)
        self.epoch_step = self.batch_step = self.sample_step = self._epochs_run = 0
        self.experiment_metrics = defaultdict(None)
        self._local_rank = self._world_size = -1

    # What a subclass supplies, beside `handle_batch`

    @abstractmethod
    def get_engine(self) -> Any: ...

    @abstractmethod
    def get_loaders(self) -> Mapping[str, Any]: ...

    @abstractmethod
    def get_model(self) -> Any: ...

    def get_criterion(self) -> Any:
        return None

    def get_optimizer(self, model: Any) -> Any:
        return None

    def get_scheduler(self, optimizer: Any) -> Any:
        return None

    def get_callbacks(self) -> Any:
        return {}

    # The runner as a logger that stands for all of its loggers

    def log_artifact(self, *args: Any, **kwargs: Any) -> None:
        self._call_loggers("log_artifact", *args, **kwargs, runner=self)

    def log_image(self, tag: str, image: Any, *args: Any, **kwargs: Any) -> None:
        self._log_image_to_trainer(tag, image)
        self._call_loggers("log_image", tag, image, *args, **kwargs, runner=self)

    def log_hparams(self, *args: Any, **kwargs: Any) -> None:
        self._call_loggers("log_hparams", *args, **kwargs, runner=self)

    def log_metrics(self, *args: Any, **kwargs: Any) -> None:
        self._call_loggers("log_metrics", *args, **kwargs, runner=self)

    def close_log(self) -> None:
        self._call_loggers("close_log")

    # Building

    def __reseed(self) -> None:
        set_global_seed(self._seed_at(self.epoch_step))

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

    def on_experiment_start(self, runner: RunnerState) -> None:
        self.epoch_step = self.batch_step = self.sample_step = self._epochs_run = 0
        self.exception, self.need_early_stop = None, False
        self.engine.setup(local_rank=self._local_rank, world_size=self._world_size)
        self.loggers = self.get_loggers() if self.engine.is_main_process else {}
        self.log_hparams(hparams=without_credentials(self.hparams))
        with self.engine.local_main_process_first():
            self._setup_loaders()
        self._setup_components()
        self._setup_callbacks()

    def on_epoch_start(self, runner: RunnerState) -> None:
        self.epoch_step += 1
        self._epochs_run += 1
        self._reset_epoch_metrics()
        for name, loader in self.loaders.items():
            _check_loader(name, loader, check_name=False)
        self.__reseed()

    def on_loader_start(self, runner: RunnerState) -> None:
        _check_loader(self.loader_key, self.loader, check_name=True)
        self._reset_loader_counters(misc.get_loader_num_samples(self.loader))
        self.__reseed()
        maybe_recursive_call(self.model, "train", mode=self.is_train_loader)
        # A loader that the engine prepared hid its sampler from Catalyst.
        if not isinstance(self.loader, DeviceLoader):
            set_sampler_epoch(self.loader, self.epoch_step)

    def on_batch_start(self, runner: RunnerState) -> None:
        batches, samples = self._count_loader_batch()
        self.batch_step += batches
        self.sample_step += samples

    def on_batch_end(self, runner: RunnerState) -> None:
        self.log_metrics(metrics=self.batch_metrics, scope="batch")

    def on_loader_end(self, runner: RunnerState) -> None:
        self._publish_loader_metrics(self.engine.mean_reduce_ddp_metrics(self.loader_metrics))

    def on_epoch_end(self, runner: RunnerState) -> None:
        self.log_metrics(metrics=self.epoch_metrics, scope="epoch")
        self.experiment_metrics[self.epoch_step] = self.epoch_metrics.copy()
        self.flush_log()

    def on_experiment_end(self, runner: RunnerState) -> None:
        self.flush_log()
        self.close_log()
        self.engine.cleanup()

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
