"""Experiments: where a 20.x runner gets each stage's parts from."""

from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from bridge.errors import UsageError, suggest
from bridge.generations.experiments.experiment import AbstractExperiment, GivenParts
from bridge.generations.v20.defaults import add_default_callbacks, add_drivers
from bridge.generations.v20.loaders import get_loaders_from_params
from bridge.generations.v20.release import quirks
from bridge.notices import notify
from bridge.runtime.events import sort_by_order
from bridge.runtime.stage import is_training_loader


class IExperiment(AbstractExperiment):
    """What a runner asks for, stage by stage. Only what every release required is abstract."""

    @property
    @abstractmethod
    def initial_seed(self) -> int: ...

    def get_stage_params(self, stage: str) -> Mapping[str, Any]:
        """The stage's settings. Until 20.05.1 the runner calls `get_state_params` instead."""
        raise NotImplementedError(f"{type(self).__name__} gives no settings for its stages")

    get_state_params = get_stage_params

    def get_experiment_components(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`(stage, model=None)` gives all four; until 20.05.1 `(model, stage)` the other three."""
        names = ("model", "stage") if quirks().has_state else ("stage", "model")
        given = dict(zip(names, args, strict=False)) | kwargs
        stage, model = given["stage"], given.get("model")
        parts = self._build_components(stage, self.get_model(stage) if model is None else model)
        return parts[1:] if quirks().has_state else parts

    def _build_components(self, stage: str, model: Any) -> tuple[Any, ...]:
        criterion, optimizer = self.get_criterion(stage), self.get_optimizer(stage, model)
        return model, criterion, optimizer, self.get_scheduler(stage, optimizer)

    def get_datasets(self, stage: str, epoch: int | None = None, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no `get_datasets`; write one")

    def get_transforms(self, stage: str | None = None, dataset: str | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no `get_transforms`; write one")


class Experiment(GivenParts, IExperiment):
    """One stage, made of objects that exist already."""

    def __init__(
        self,
        model: Any,
        datasets: Any = None,
        loaders: Any = None,
        callbacks: Any = None,
        logdir: Any = None,
        stage: str = "train",
        criterion: Any = None,
        optimizer: Any = None,
        scheduler: Any = None,
        *,
        trial: Any = None,
        num_epochs: int = 1,
        valid_loader: str = "valid",
        main_metric: str = "loss",
        minimize_metric: bool = True,
        verbose: bool = False,
        check_time: bool = False,
        check_run: bool = False,
        overfit: bool = False,
        stage_kwargs: Mapping[str, Any] | None = None,
        state_kwargs: Mapping[str, Any] | None = None,
        checkpoint_data: dict[str, Any] | None = None,
        distributed_params: Mapping[str, Any] | None = None,
        monitoring_params: Mapping[str, Any] | None = None,
        initial_seed: int = 42,
    ) -> None:
        if quirks().forward_handles_batch and loaders is None:  # second in 20.03's signature
            loaders, datasets = datasets, None
        self._loaders, self._valid_loader = self._get_loaders(
            loaders, datasets, stage, valid_loader, initial_seed
        )
        self._model, self._criterion, self._callbacks = model, criterion, sort_by_order(callbacks)
        self._optimizer, self._scheduler, self._trial = optimizer, scheduler, trial
        self._stage, self._num_epochs, self._initial_seed = stage, num_epochs, initial_seed
        self._main_metric, self._minimize_metric = main_metric, minimize_metric
        self._logdir, self._verbose, self._overfit = logdir, verbose, overfit
        self._check_time, self._check_run = check_time, check_run
        self._stage_kwargs = self._state_kwargs = stage_kwargs or state_kwargs or {}
        self._checkpoint_data = checkpoint_data or {}
        self._distributed_params = distributed_params or {}
        self._monitoring_params = monitoring_params or {}

    @staticmethod
    def _get_loaders(
        loaders: Any, datasets: Any, stage: str, valid_loader: str, initial_seed: int
    ) -> tuple[Any, str]:
        if datasets is not None:
            loaders = get_loaders_from_params(initial_seed=initial_seed, **datasets)
        if loaders is None:
            raise UsageError("there is no data", fix="pass `loaders=` or `datasets=`")
        if not stage.startswith("infer"):
            if len(loaders) == 1:
                (valid_loader,) = loaders
                notify(f"`{valid_loader}` is the only loader, so it also chooses the best epoch")
            if valid_loader not in loaders:
                fix = f"set `valid_loader`: {suggest(valid_loader, loaders)}"
                raise UsageError(f"there is no validation loader `{valid_loader}`", fix=fix)
        return loaders, valid_loader

    process_loaders = _get_loaders

    @property
    def trial(self) -> Any:
        return self._trial

    @property
    def hparams(self) -> OrderedDict[str, Any]:
        """The optimizer's name and first group, and the training batch sizes."""
        found: OrderedDict[str, Any] = OrderedDict()
        if isinstance(self._optimizer, Optimizer):
            found.update(
                optimizer=type(self._optimizer).__name__, **self._optimizer.param_groups[0]
            )
            del found["params"]
        for name, loader in self.get_loaders(self._stage).items():
            if is_training_loader(name):
                found[f"{name}_batch_size"] = loader.batch_size
        return found

    def get_stage_params(self, stage: str) -> dict[str, Any]:
        names = "num_epochs valid_loader main_metric verbose minimize_metric checkpoint_data"
        settings = {name: getattr(self, f"_{name}") for name in names.split()}
        return {"logdir": self.logdir, **settings, **self._stage_kwargs}

    get_state_params = get_stage_params

    def get_callbacks(self, stage: str) -> OrderedDict[Any, Any]:
        flags = self._verbose, self._check_time, self._check_run, self._overfit
        is_infer, is_logger = stage.startswith("infer"), self.logdir is not None
        return add_default_callbacks(self._callbacks, *flags, is_infer, is_logger)


class SupervisedExperiment(Experiment):
    """Adds a callback for a single criterion, optimizer and scheduler, but not for a dict."""

    def get_callbacks(self, stage: str) -> OrderedDict[Any, Any]:
        callbacks = super().get_callbacks(stage=stage)
        if stage.startswith("infer"):
            return callbacks
        return add_drivers(
            callbacks,
            isinstance(self._criterion, nn.Module),
            isinstance(self._optimizer, Optimizer),
            isinstance(self._scheduler, LRScheduler | ReduceLROnPlateau),
        )
