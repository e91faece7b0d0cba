"""What the experiments of 19.x and 20.x share, where a runner gets each stage's parts from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any


class AbstractExperiment(ABC):
    """What a runner asks for in every release, stage by stage."""

    @property
    @abstractmethod
    def logdir(self) -> Any: ...

    @property
    @abstractmethod
    def stages(self) -> Iterable[str]: ...

    @property
    @abstractmethod
    def distributed_params(self) -> Mapping[str, Any]: ...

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
    def get_loaders(self, stage: str, epoch: int | None = None) -> Mapping[str, Any]: ...

    def get_native_batch(self, stage: str, loader: str | int = 0, data_index: int = 0) -> Any:
        """One sample of a loader, given by name or position, collated as a batch."""
        loaders = self.get_loaders(stage)
        chosen = loaders[loader if isinstance(loader, str) else list(loaders)[loader]]
        return chosen.collate_fn([chosen.dataset[data_index]])


class GivenParts:
    """Mixin of an experiment of one stage, which is made of objects that exist already."""

    _model: Any
    _criterion: Any
    _optimizer: Any
    _scheduler: Any
    _loaders: Any
    _logdir: Any
    _stage: str
    _initial_seed: int
    _distributed_params: Mapping[str, Any]
    _monitoring_params: Mapping[str, Any]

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

    def get_model(self, stage: str) -> Any:
        return self._model

    def get_criterion(self, stage: str) -> Any:
        return self._criterion

    def get_optimizer(self, stage: str, model: Any) -> Any:
        return self._optimizer

    def get_scheduler(self, stage: str, optimizer: Any = None) -> Any:
        return self._scheduler

    def get_loaders(self, stage: str, epoch: int | None = None) -> Mapping[str, Any]:
        return self._loaders
