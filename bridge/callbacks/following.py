"""A model that follows another at a distance."""

from abc import ABC, abstractmethod
from typing import Any

from bridge.callbacks.lookup import pick
from bridge.contrib.checks import check_choice
from bridge.notices import notify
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
        if self.scope.startswith("on_epoch") and not runner.is_train_loader:
            notify(
                f"SoftUpdateCallaback(scope={self.scope!r}), as in Catalyst, updates nothing "
                "unless an epoch ends on a train loader. Reorder the loaders, or use a batch scope."
            )
        self._update(runner, "on_epoch_end")

    def _update(self, runner: Any, event: str) -> None:
        if event == self.scope and runner.is_train_loader:
            target, source = (pick(runner.model, key, "model") for key in self._model_keys())
            soft_update(target, source, self.tau)
