"""Experiments: where a 19.x runner gets each stage's parts from."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

from bridge.faces.v19.callbacks.checkpoint import CheckpointCallback
from bridge.faces.v19.callbacks.criterion import CriterionCallback
from bridge.faces.v19.callbacks.logging import (
    ConsoleLogger,
    RaiseExceptionCallback,
    TensorboardLogger,
    VerboseLogger,
)
from bridge.faces.v19.callbacks.optimizer import OptimizerCallback
from bridge.faces.v19.callbacks.scheduler import SchedulerCallback
from bridge.runtime.events import sort_by_order


def add_defaults(callbacks: dict[Any, Any], defaults: Mapping[str, type]) -> None:
    """Append each default of whose class there is no instance yet."""
    for name, kind in defaults.items():
        if not any(isinstance(callback, kind) for callback in callbacks.values()):
            callbacks[name] = kind()


def default_loggers(stage: str, verbose: bool) -> dict[str, type]:
    shown: dict[str, type] = {"verbose": VerboseLogger} if verbose else {}
    written = {"console": ConsoleLogger, "tensorboard": TensorboardLogger}
    return (
        shown
        | ({} if stage.startswith("infer") else written)
        | {"exception": RaiseExceptionCallback}
    )


class Experiment(ABC):
    """What a runner asks for, stage by stage."""

    _unsaved_best: dict[str, Any] | None = None

    @property
    @abstractmethod
    def initial_seed(self) -> int: ...

    @property
    @abstractmethod
    def logdir(self) -> Any: ...

    @property
    @abstractmethod
    def stages(self) -> Iterable[str]: ...

    @property
    @abstractmethod
    def distributed_params(self) -> Mapping[str, Any]: ...

    @property
    @abstractmethod
    def monitoring_params(self) -> Mapping[str, Any]: ...

    @abstractmethod
    def get_state_params(self, stage: str) -> Mapping[str, Any]: ...

    @abstractmethod
    def get_model(self, stage: str) -> Any: ...

    @abstractmethod
    def get_criterion(self, stage: str) -> Any: ...

    @abstractmethod
    def get_optimizer(self, stage: str, model: Any) -> Any: ...

    @abstractmethod
    def get_scheduler(self, stage: str, optimizer: Any) -> Any: ...

    @abstractmethod
    def get_callbacks(self, stage: str) -> Any: ...

    @abstractmethod
    def get_loaders(self, stage: str) -> Mapping[str, Any]: ...

    def get_experiment_components(self, model: Any, stage: str) -> tuple[Any, Any, Any]:
        criterion, optimizer = self.get_criterion(stage), self.get_optimizer(stage, model)
        return criterion, optimizer, self.get_scheduler(stage, optimizer)

    def get_datasets(self, stage: str, **kwargs: Any) -> Mapping[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} has no `get_datasets`; write one")

    @staticmethod
    def get_transforms(stage: str | None = None, mode: str | None = None) -> Any:
        raise NotImplementedError("this experiment has no `get_transforms`; write one")


class BaseExperiment(Experiment):
    """One stage, made of objects that exist already."""

    def __init__(
        self,
        model: Any,
        loaders: Mapping[str, Any],
        callbacks: Any = None,
        logdir: Any = None,
        stage: str = "train",
        criterion: Any = None,
        optimizer: Any = None,
        scheduler: Any = None,
        num_epochs: int = 1,
        valid_loader: str = "valid",
        main_metric: str = "loss",
        minimize_metric: bool = True,
        verbose: bool = False,
        state_kwargs: Mapping[str, Any] | None = None,
        checkpoint_data: dict[str, Any] | None = None,
        distributed_params: Mapping[str, Any] | None = None,
        monitoring_params: Mapping[str, Any] | None = None,
        initial_seed: int = 42,
    ) -> None:
        self._model, self._criterion = model, criterion
        self._optimizer, self._scheduler = optimizer, scheduler
        self._loaders, self._callbacks = loaders, sort_by_order(callbacks)
        self._stage, self._num_epochs, self._initial_seed = stage, num_epochs, initial_seed
        self._valid_loader, self._main_metric = valid_loader, main_metric
        self._minimize_metric = minimize_metric
        self._logdir, self._verbose = logdir, verbose
        self.checkpoint_data = checkpoint_data or {}
        self._additional_state_kwargs = state_kwargs or {}
        self._distributed_params = distributed_params or {}
        self._monitoring_params = monitoring_params or {}

    @property
    def initial_seed(self) -> int:
        return self._initial_seed

    @property
    def logdir(self) -> Any:
        return self._logdir

    @property
    def stages(self) -> list[str]:
        return [self._stage]

    @property
    def distributed_params(self) -> Mapping[str, Any]:
        return self._distributed_params

    @property
    def monitoring_params(self) -> Mapping[str, Any]:
        return self._monitoring_params

    def get_state_params(self, stage: str) -> dict[str, Any]:
        names = ("num_epochs", "valid_loader", "main_metric", "verbose", "minimize_metric")
        return {
            "logdir": self.logdir,
            **{name: getattr(self, f"_{name}") for name in names},
            "checkpoint_data": self.checkpoint_data,
            **self._additional_state_kwargs,
        }

    def get_model(self, stage: str) -> Any:
        return self._model

    def get_criterion(self, stage: str) -> Any:
        return self._criterion

    def get_optimizer(self, stage: str, model: Any) -> Any:
        return self._optimizer

    def get_scheduler(self, stage: str, optimizer: Any = None) -> Any:
        return self._scheduler

    def get_callbacks(self, stage: str) -> OrderedDict[Any, Any]:
        return self._callbacks

    def get_loaders(self, stage: str) -> Mapping[str, Any]:
        return self._loaders


class SupervisedExperiment(BaseExperiment):
    """Adds a callback for each component that has none, a saver and the loggers."""

    def get_callbacks(self, stage: str) -> OrderedDict[Any, Any]:
        if not stage.startswith("infer"):
            drivers = {
                "_criterion": CriterionCallback,
                "_optimizer": OptimizerCallback,
                "_scheduler": SchedulerCallback,
            }
            needed = {name: it for name, it in drivers.items() if getattr(self, name) is not None}
            add_defaults(self._callbacks, {**needed, "_saver": CheckpointCallback})
        add_defaults(self._callbacks, default_loggers(stage, self._verbose))
        return self._callbacks
