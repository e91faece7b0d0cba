"""Pruning a model between epochs and at the end of a stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from bridge.callbacks.base import BaseCallback
from bridge.callbacks.view import Runner
from bridge.descriptions.optimization import WeightPruning
from bridge.notices import notify
from bridge.utils.pruning import prune_model, remove_reparametrization


@dataclass(eq=False, repr=False)
class Pruning(BaseCallback):
    """Each pruning masks `amount` of what the earlier ones left."""

    pruning_fn: Callable[..., Any]
    amount: float
    keys_to_prune: Sequence[str]
    layers_to_prune: Sequence[str] | None
    prune_on_epoch_end: bool
    prune_on_stage_end: bool
    remove_reparametrization_on_stage_end: bool

    def __post_init__(self) -> None:
        if not (self.prune_on_epoch_end or self.prune_on_stage_end):
            notify("PruningCallback prunes nothing: set prune_on_epoch_end or prune_on_stage_end.")

    def describe(self) -> WeightPruning:
        return WeightPruning(
            function=self.pruning_fn,
            amount=self.amount,
            tensors=tuple(self.keys_to_prune),
            layers=None if self.layers_to_prune is None else tuple(self.layers_to_prune),
            after_epochs=self.prune_on_epoch_end,
            after_stage=self.prune_on_stage_end,
            removes_masks=self.remove_reparametrization_on_stage_end,
        )

    def on_epoch_end(self, runner: Runner) -> None:
        run = self._run_view(runner)
        if self.prune_on_epoch_end and run.epoch != run.num_epochs:
            self._prune(runner.model)

    def on_stage_end(self, runner: Runner) -> None:
        if self.prune_on_stage_end:
            self._prune(runner.model)
        if self.remove_reparametrization_on_stage_end:
            remove_reparametrization(runner.model, self.keys_to_prune, self.layers_to_prune)

    def _prune(self, model: nn.Module) -> None:
        prune_model(model, self.pruning_fn, self.amount, self.keys_to_prune, self.layers_to_prune)
