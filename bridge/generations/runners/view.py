"""What the views of 21.x and 22.x share, whose callbacks each name the loader that they go by."""

from abc import abstractmethod
from typing import Any

from bridge.base.lookup import loader_metric
from bridge.callbacks.ranking import worst_score
from bridge.callbacks.view import RunView, host_of, optional
from bridge.generations.runners.state import RunnerState
from bridge.notices import notify
from bridge.runtime.host import Host


class RunnerView(RunView):
    """Without a `loader`, a metric is one that lies beside the loaders in `epoch_metrics`."""

    __slots__ = ()
    runner: RunnerState

    @property
    def host(self) -> Host:
        return host_of(getattr(self.runner, "engine", None))

    @property
    @abstractmethod
    def device(self) -> Any: ...

    @property
    @abstractmethod
    def batches_done(self) -> int:
        """In this stage, of all loaders."""

    @property
    def loader_name(self) -> str:
        return self.runner.loader_key

    @property
    def loader_length(self) -> int:
        return self.runner.loader_batch_len

    def is_left_out(self, loader: str | None = None) -> bool:
        return loader in self.host.skipped_loaders

    def has_validated(self, loader: str | None = None) -> bool:
        """False also where a callback has kept the loader from running."""
        skipped = optional(self.runner, "_skipped_loaders", list, ())
        return not (loader in skipped or self.is_left_out(loader))

    def passes_over_epoch(self, callback: object, loader: str | None = None) -> bool:
        if self.has_validated(loader):
            return False
        if not self.is_left_out(loader):
            notify(
                f"{type(callback).__name__} passes over epochs without `{loader}`; "
                "Catalyst counted them as bad ones"
            )
        return True

    def score(self, metric: str | None, loader: str | None = None) -> Any:
        return loader_metric(self.runner.epoch_metrics, loader, metric)

    def score_or_worst(self, metric: str | None, loader: str | None, minimize: bool) -> float:
        return self.score(metric, loader) if self.has_validated(loader) else worst_score(minimize)
