"""Pruning in 20.x."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from torch import nn

from bridge.notices import notify
from bridge.utils import pruning
from bridge.utils.initialization import reset_weights_if_possible


def prune_model(
    model: nn.Module,
    pruning_fn: Callable[..., Any],
    keys_to_prune: Sequence[str],
    amount: float,
    layers_to_prune: Collection[str] | None = None,
    reinitialize_after_pruning: bool = False,
) -> None:
    """Mask `amount` of each layer's `keys_to_prune`."""
    pruning.prune_model(model, pruning_fn, amount, keys_to_prune, layers_to_prune)
    if reinitialize_after_pruning:
        notify(
            "as in Catalyst, `reinitialize_after_pruning` resets only what was not pruned: "
            "a pruned tensor is rebuilt from its old values at the next forward pass"
        )
        model.apply(reset_weights_if_possible)
