"""An exponential moving average of a model's weights."""

from abc import ABC, abstractmethod
from typing import Any

from bridge.base.lookup import pick
from bridge.callbacks.base import BaseCallback
from bridge.callbacks.view import Runner, optional
from bridge.descriptions.optimization import SoftUpdate
from bridge.errors import UsageTypeError, suggest
from bridge.notices import notify
from bridge.runtime.stage import is_training_loader
from bridge.utils.parameters import soft_update

_SCOPES = ("on_epoch_start", "on_batch_start", "on_batch_end", "on_epoch_end")


class SoftUpdating(BaseCallback, ABC):
    """At the event named `scope`, moves the target a share `tau` of the way to the source."""

    def __init__(self, order: int, tau: float, scope: str) -> None:
        super().__init__(order)
        if scope not in _SCOPES:
            raise UsageTypeError(f"`scope` cannot be {scope!r}", fix=suggest(scope, _SCOPES))
        self.tau = tau
        self.scope: Any = scope

    @abstractmethod
    def _model_keys(self) -> tuple[str, str]:
        """Those of the target and the source."""

    def describe(self) -> SoftUpdate:
        target, source = self._model_keys()
        moment = self.scope.removeprefix("on_")
        if moment == "batch_end":
            moment = "before_step" if self.order < self._order_named("Optimizer") else "after_step"
        return SoftUpdate(target=target, source=source, tau=self.tau, moment=moment)

    def on_epoch_start(self, runner: Runner) -> None:
        self._update(runner, "on_epoch_start")

    def on_batch_start(self, runner: Runner) -> None:
        self._update(runner, "on_batch_start")

    def on_batch_end(self, runner: Runner) -> None:
        self._update(runner, "on_batch_end")

    def on_epoch_end(self, runner: Runner) -> None:
        self._update(runner, "on_epoch_end")

    def _update(self, runner: Runner, event: str) -> None:
        if event != self.scope:
            return
        if self._run_view(runner).is_training or self.__follows_training(runner):
            target, source = (pick(runner.model, key, "model") for key in self._model_keys())
            soft_update(target, source, self.tau)

    def __follows_training(self, runner: Runner) -> bool:
        """At the edge of an epoch that trained, and then ran a loader of another kind."""
        if not (self.scope.startswith("on_epoch") and optional(runner, "loader_key", str, None)):
            return False
        if has_trained := any(map(is_training_loader, self._run_view(runner).loaders)):
            notify(
                f"SoftUpdateCallaback(scope={self.scope!r}) updates once an epoch; Catalyst did "
                "only if the epoch ended on a train loader"
            )
        return has_trained
