"""Pruning weights, and pruning Optuna trials."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from bridge.callbacks import trials
from bridge.callbacks.pruning import Pruning
from bridge.descriptions import Watch
from bridge.descriptions.decisions import TrialReport
from bridge.descriptions.optimization import WeightPruning
from bridge.generations.v20.callback import Callback, CallbackOrder
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.utils.pruning import prune_model
from bridge.generations.v20.view import View
from bridge.utils.pruning import get_pruning_fn


class PruningCallback(Pruning, Callback):
    """Prunes after the stage and, if asked, after every epoch but the last."""

    def __init__(
        self,
        pruning_fn: str | Callable[..., Any],
        keys_to_prune: Sequence[str] | None = None,
        amount: float = 0.5,
        prune_on_epoch_end: bool = False,
        prune_on_stage_end: bool = True,
        remove_reparametrization_on_stage_end: bool = True,
        reinitialize_after_pruning: bool = False,
        layers_to_prune: Sequence[str] | None = None,
        dim: int | None = None,
        l_norm: float | None = None,
    ) -> None:
        Callback.__init__(self, CallbackOrder.external)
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
        self.reinitialize_after_pruning = reinitialize_after_pruning

    def describe(self) -> WeightPruning:
        reinitializes = self.reinitialize_after_pruning
        return dataclasses.replace(super().describe(), reinitializes=reinitializes)

    def _prune(self, model: nn.Module) -> None:
        what = (self.keys_to_prune, self.amount, self.layers_to_prune)
        prune_model(model, self.pruning_fn, *what, self.reinitialize_after_pruning)


class OptunaPruningCallback(Callback):
    """Reports the main metric after each validation, to `trial` or else to the experiment's."""

    def __init__(self, trial: Any = None) -> None:
        super().__init__(CallbackOrder.external)
        self.trial = trial

    def describe(self) -> TrialReport:
        return TrialReport(watch=Watch(), trial=self.trial)

    def on_stage_start(self, runner: StageFields) -> None:
        self.trial = trials.require_trial(self.trial, getattr(runner.experiment, "trial", None))

    def on_epoch_end(self, runner: StageFields) -> None:
        run = View(runner)
        if run.has_validated():
            trials.report(self.trial, run.score(runner.main_metric), run.epoch)
