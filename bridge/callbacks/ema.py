"""A model that follows another at a distance."""

from abc import ABC, abstractmethod
from typing import Any

from bridge.base.lookup import pick
from bridge.contrib.checks import check_choice
from bridge.notices import notify
from bridge.runtime.stage import is_training_loader
from bridge.utils.parameters import soft_update

_SCOPES = ("on_epoch_start", "on_batch_start", "on_batch_end", "on_epoch_end")


class SoftUpdating(ABC):
    """At the event named `scope`, moves the target a share `tau` of the way to the source."""

    def __init__(self, tau: float, scope: str) -> None:
        check_choice("scope", scope, _SCOPES)
        self.tau = tau
        self.scope: Any = scope

    @abstractmethod
    def _model_keys(self) -> tuple[str, str]:
        """Those of the target and the source."""

    def on_epoch_start(self, runner: Any) -> None:
        self._update(runner, "on_epoch_start")

    def on_batch_start(self, runner: Any) -> None:
        self._update(runner, "on_batch_start")

    def on_batch_end(self, runner: Any) -> None:
        self._update(runner, "on_batch_end")

    def on_epoch_end(self, runner: Any) -> None:
        self._update(runner, "on_epoch_end")

    def _update(self, runner: Any, event: str) -> None:
        if event == self.scope and (runner.is_train_loader or self.__follows_training(runner)):
            target, source = (pick(runner.model, key, "model") for key in self._model_keys())
            soft_update(target, source, self.tau)

    def __follows_training(self, runner: Any) -> bool:
        """At the edge of an epoch that trained, and then ran a loader of another kind."""
        has_trained = runner.loader_key is not None and any(map(is_training_loader, runner.loaders))
        if follows := has_trained and self.scope.startswith("on_epoch"):
            notify(
                f"SoftUpdateCallaback(scope={self.scope!r}) updates once an epoch; Catalyst did "
                "only if the epoch ended on a train loader"
            )
        return follows
