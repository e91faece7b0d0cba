"""What the views of 19.x and 20.x share, whose stages have one validation loader and one score."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

from bridge.base.lookup import pick
from bridge.callbacks.view import RunView, host_of
from bridge.runtime.host import Host


class State(Protocol):
    """The fields that have the same name in 19.x and 20.x."""

    model: Any
    criterion: Any
    optimizer: Any
    scheduler: Any
    loaders: Any
    input: Any
    output: Any
    logdir: Any
    main_metric: str
    minimize_metric: bool
    valid_loader: str
    exception: Any
    phase: Any


class ExperimentView(RunView):
    __slots__ = ()
    _getter: str
    """The state's method that returns a field, or one item of it."""

    @property
    def host(self) -> Host:
        return host_of(self.runner)

    @property
    @abstractmethod
    def valid_metrics(self) -> Mapping[str, Any]: ...

    @abstractmethod
    def end_quietly(self) -> None:
        """Keep the run's exception from being raised again."""

    def component(self, kind: str, key: str | None, needed_by: object) -> Any:
        """Catalyst asked the getter, so a stand-in may have that and not the field."""
        if hasattr(self.runner, self._getter) and kind not in vars(self.runner):
            return getattr(self.runner, self._getter)(key=kind, inner_key=key)
        return super().component(kind, key, needed_by)

    def is_left_out(self, loader: str | None = None) -> bool:
        skipped = self.host.skipped_loaders
        return bool(skipped) and (loader or self.runner.valid_loader) in skipped

    def score(self, metric: str | None, loader: str | None = None) -> Any:
        return pick(self.valid_metrics, metric, "validation metric")
