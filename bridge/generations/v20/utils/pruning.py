"""Pruning in 20.x."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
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
        notify("`reinitialize_after_pruning` resets pruned tensors too; Catalyst kept their values")
        model.apply(_reinitialize)


@torch.no_grad()
def _reinitialize(layer: nn.Module) -> None:
    """A pruned tensor is rebuilt from its `_orig` at each forward pass, so that gets the values."""
    reset_weights_if_possible(layer)
    for name, original in layer.named_parameters(recurse=False):
        key = name.removesuffix("_orig")
        if key != name and hasattr(layer, f"{key}_mask") and hasattr(layer, "reset_parameters"):
            original.copy_(getattr(layer, key))
            getattr(layer, key).mul_(getattr(layer, f"{key}_mask"))
