"""Pruning weights, and pruning Optuna trials."""

from collections.abc import Callable, Sequence
from typing import Any

from bridge.callbacks.pruning import Pruning
from bridge.callbacks.trials import BestScoreReporting, require_trial
from bridge.generations.v21.callback import Callback, CallbackOrder
from bridge.generations.v21.state import StagedRunnerState
from bridge.generations.v21.view import View
from bridge.utils.pruning import get_pruning_fn


class PruningCallback(Pruning, Callback):
    """Prunes after the stage and, if asked, after every epoch but the last."""

    def __init__(
        self,
        pruning_fn: str | Callable[..., Any],
        amount: float,
        keys_to_prune: Sequence[str] | None = None,
        prune_on_epoch_end: bool = False,
        prune_on_stage_end: bool = True,
        remove_reparametrization_on_stage_end: bool = True,
        layers_to_prune: Sequence[str] | None = None,
        dim: int | None = None,
        l_norm: float | None = None,
    ) -> None:
        Callback.__init__(self, CallbackOrder.external_extra)
        Pruning.__init__(
            self,
            get_pruning_fn(pruning_fn, dim, l_norm),
            amount,
            keys_to_prune or ["weight"],
            layers_to_prune,
            prune_on_epoch_end,
            prune_on_stage_end,
            remove_reparametrization_on_stage_end,
        )


class OptunaPruningCallback(BestScoreReporting, Callback):
    """Reports a metric after each epoch, to `trial` or else to the runner's."""

    _runners_trial: Any = None

    def __init__(
        self,
        loader_key: str,
        metric_key: str,
        minimize: bool,
        min_delta: float = 1e-6,
        trial: Any = None,
    ) -> None:
        super().__init__(trial, loader_key, metric_key, minimize, min_delta)

    def on_stage_start(self, runner: StagedRunnerState) -> None:
        if View(runner).starts_a_run:
            self.best_score = None
        if self.trial is self._runners_trial:
            self.trial = self._runners_trial = runner.trial
        require_trial(self.trial)
