"""Pruning a model between epochs and at the end of a stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from bridge.notices import notify
from bridge.utils.pruning import prune_model, remove_reparametrization


@dataclass(eq=False, repr=False)
class Pruning:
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

    def _end_epoch(self, model: nn.Module, is_last: bool) -> None:
        if self.prune_on_epoch_end and not is_last:
            self._prune(model)

    def _end_stage(self, model: nn.Module) -> None:
        if self.prune_on_stage_end:
            self._prune(model)
        if self.remove_reparametrization_on_stage_end:
            remove_reparametrization(model, self.keys_to_prune, self.layers_to_prune)

    def _prune(self, model: nn.Module) -> None:
        prune_model(model, self.pruning_fn, self.amount, self.keys_to_prune, self.layers_to_prune)
