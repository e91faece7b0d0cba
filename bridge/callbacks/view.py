"""One typed view of a run, whatever a generation calls its parts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import UnionType
from typing import Any, Protocol

from bridge.base.lookup import component
from bridge.runtime.host import DETACHED, Host
from bridge.runtime.loggers.console import say


class Runner(Protocol):
    """What a callback's events get in every generation. The rest is behind a `RunView`."""

    model: Any
    loaders: Any


def optional(holder: object, name: str, kind: type | UnionType, default: Any) -> Any:
    """An attribute that Catalyst's callback did not read, so that a stand-in lacks or mocks it."""
    value = getattr(holder, name, None)
    return value if isinstance(value, kind) else default


def host_of(holder: object) -> Host:
    host = getattr(holder, "_host", None)
    return host if isinstance(host, Host) else DETACHED


class RunView(ABC):
    """Wraps a runner, or a stand-in for one, and reads an attribute only when it is asked.

    Where a method takes a `loader`, None stands for the stage's validation loader.
    """

    __slots__ = ("runner",)

    def __init__(self, runner: Any) -> None:
        self.runner = runner

    @property
    @abstractmethod
    def host(self) -> Host: ...

    @property
    @abstractmethod
    def stage(self) -> str: ...

    @property
    def is_inference(self) -> bool:
        return self.stage.startswith("infer")

    @property
    @abstractmethod
    def epoch(self) -> int:
        """The epoch under way in this stage, counted from 1."""

    @property
    @abstractmethod
    def global_epoch(self) -> int: ...

    @property
    def num_epochs(self) -> int:
        return self.runner.num_epochs

    @property
    def loaders(self) -> Mapping[str, Any]:
        return optional(self.runner, "loaders", Mapping, {})

    @property
    def callbacks(self) -> Mapping[Any, Any]:
        return optional(self.runner, "callbacks", Mapping, {})

    @property
    @abstractmethod
    def loader_name(self) -> str: ...

    @property
    @abstractmethod
    def loader_length(self) -> int: ...

    @property
    def is_train_loader(self) -> bool:
        return self.runner.is_train_loader

    is_training = is_train_loader
    """Whether the batches of this loader are trained on."""

    @property
    def batch_metrics(self) -> dict[str, Any]:
        return self.runner.batch_metrics

    def component(self, kind: str, key: str | None, needed_by: object) -> Any:
        """The criterion, optimizer or scheduler that a callback works on."""
        return component(self.runner, kind, key, needed_by)

    @abstractmethod
    def is_left_out(self, loader: str | None = None) -> bool:
        """Whether the Trainer leaves the loader out of this epoch."""

    def has_validated(self, loader: str | None = None) -> bool:
        """Whether this epoch has scores of the loader to decide by."""
        return not self.is_left_out(loader)

    def passes_over_epoch(self, callback: object, loader: str | None = None) -> bool:
        """Whether a callback that counts validations must not count this epoch."""
        return not self.has_validated(loader)

    @abstractmethod
    def score(self, metric: str | None, loader: str | None = None) -> Any:
        """A metric of this epoch's validation."""

    def stop(self) -> None:
        self.runner.need_early_stop = True

    @property
    def _epoch_shown(self) -> int:
        return self.epoch

    def stop_early(self) -> None:
        say(f"Early stop at {self._epoch_shown} epoch")
        self.stop()
