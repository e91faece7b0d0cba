"""Experiments: where a 19.x runner gets each stage's parts from."""

import inspect
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Collection, Mapping
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from bridge.generations.experiments.experiment import AbstractExperiment, GivenParts
from bridge.generations.v19.defaults import (
    TRAINING_CALLBACKS,
    add_defaults,
    default_loggers,
    members,
)
from bridge.generations.v19.release import quirks
from bridge.notices import notify
from bridge.runtime.events import sort_by_order

_TORCH_TYPES = {"_criterion": nn.Module, "_optimizer": Optimizer, "_scheduler": LRScheduler}


def arrange(callbacks: Any) -> Any:
    """The callbacks given to `train`, as this release held them."""
    if quirks().callbacks_sorted_by != "nobody":
        return sort_by_order(callbacks)
    if quirks().callbacks_are_lists:
        return callbacks if isinstance(callbacks, list) else list(members(callbacks))
    return callbacks if isinstance(callbacks, dict) else OrderedDict(enumerate(callbacks or ()))


class Experiment(AbstractExperiment):
    """What a runner asks for, stage by stage."""

    _unsaved_best: dict[str, Any] | None = None
    _resumed_stages: Collection[str] = ()
    """From 20.02.2, the stages that start from the `resume` that all of them share."""

    @property
    def initial_seed(self) -> int:
        return 42

    @property
    def monitoring_params(self) -> Mapping[str, Any]:
        return {}

    @abstractmethod
    def get_state_params(self, stage: str) -> Mapping[str, Any]: ...

    def get_experiment_components(self, model: Any, stage: str) -> tuple[Any, Any, Any]:
        criterion, optimizer = self.get_criterion(stage), self.get_optimizer(stage, model)
        return criterion, optimizer, self.get_scheduler(stage, optimizer)

    def get_datasets(self, stage: str, **kwargs: Any) -> Mapping[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} has no `get_datasets`; write one")

    @staticmethod
    def get_transforms(stage: str | None = None, mode: str | None = None) -> Any:
        raise NotImplementedError("this experiment has no `get_transforms`; write one")


class BaseExperiment(GivenParts, Experiment):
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
        self._loaders, self._callbacks = loaders, arrange(callbacks)
        self._stage, self._num_epochs, self._initial_seed = stage, num_epochs, initial_seed
        self._valid_loader, self._main_metric = valid_loader, main_metric
        self._minimize_metric = minimize_metric
        self._logdir, self._verbose = logdir, verbose
        self.checkpoint_data = checkpoint_data or {}
        self._additional_state_kwargs = state_kwargs or {}
        self._distributed_params = distributed_params or {}
        self._monitoring_params = monitoring_params or {}

    def get_state_params(self, stage: str) -> dict[str, Any]:
        names = ("num_epochs", "valid_loader", "main_metric", "verbose", "minimize_metric")
        own = {
            "logdir": self.logdir,
            **{name: getattr(self, f"_{name}") for name in names},
            "checkpoint_data": self.checkpoint_data,
        }
        extra = self._additional_state_kwargs
        if quirks().state_kwargs_win:
            return {**own, **extra}
        defaults = inspect.signature(BaseExperiment.__init__).parameters
        for name in [name for name in own if extra.get(name, own[name]) != own[name]]:
            if own[name] in (defaults[name].default, {}):
                notify(f"`{name}` in `state_kwargs` applies; this Catalyst used the default")
                own[name] = extra[name]
            else:
                notify(f"`{name}` is given twice, and the argument beats `state_kwargs`")
        return {**extra, **own}

    def get_callbacks(self, stage: str) -> Any:
        return self._callbacks


class SupervisedExperiment(BaseExperiment):
    """Adds a callback for each component that has none, a saver and the loggers."""

    def get_callbacks(self, stage: str) -> Any:
        if not stage.startswith("infer"):
            needed = {name: kind for name, kind in TRAINING_CALLBACKS.items() if self.__needs(name)}
            add_defaults(self._callbacks, needed)
        if not quirks().state_owns_loggers:
            add_defaults(self._callbacks, default_loggers(stage, self._verbose))
        return self._callbacks

    def __needs(self, name: str) -> bool:
        if name not in _TORCH_TYPES:
            return True
        component, kind = getattr(self, name), TRAINING_CALLBACKS[name]
        if component is None:
            return False
        if isinstance(component, _TORCH_TYPES[name]) or not quirks().defaults_need_torch_types:
            return True
        if not any(isinstance(callback, kind) for callback in members(self._callbacks)):
            notify(
                f"this Catalyst adds no {kind.__name__} for a {type(component).__name__}; "
                "pass one, unless a callback of yours does its work"
            )
        return False
