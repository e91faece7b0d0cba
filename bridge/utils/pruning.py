"""Pruning a model layer by layer with `torch.nn.utils.prune`."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import prune

from bridge.base.distributed import get_nn_from_ddp_module
from bridge.errors import UsageError, suggest
from bridge.notices import notify

PRUNING_FN: dict[str, Callable[..., Any]] = {
    name: getattr(prune, name)
    for name in ("l1_unstructured", "random_unstructured", "ln_structured", "random_structured")
}


def get_pruning_fn(
    pruning_fn: str | Callable[..., Any], dim: int | None = None, l_norm: float | None = None
) -> Callable[..., Any]:
    """Return a function of `(module, name, amount)`, from one of torch's names or a function."""
    if not isinstance(pruning_fn, str):
        return pruning_fn
    if pruning_fn not in PRUNING_FN:
        raise UsageError(f"unknown pruning `{pruning_fn}`", fix=suggest(pruning_fn, PRUNING_FN))
    if pruning_fn.endswith("unstructured"):
        return PRUNING_FN[pruning_fn]
    needed = {"dim": dim, "n": l_norm} if pruning_fn == "ln_structured" else {"dim": dim}
    if None in needed.values():
        raise UsageError(f"{pruning_fn} needs `{'dim' if dim is None else 'l_norm'}`")
    return functools.partial(PRUNING_FN[pruning_fn], **needed)


def _layers(model: nn.Module, names: Collection[str] | None) -> dict[str, nn.Module]:
    layers = dict(get_nn_from_ddp_module(model).named_modules())
    if names is None:
        return layers
    if isinstance(names, str):
        names = [names]
    if unknown := [name for name in names if name not in layers]:
        notify(f"layers_to_prune names layers that the model lacks: {', '.join(unknown)}")
    return {name: layer for name, layer in layers.items() if name in names}


def prune_model(
    model: nn.Module,
    pruning_fn: str | Callable[..., Any],
    amount: float,
    keys_to_prune: Sequence[str] | None = None,
    layers_to_prune: Collection[str] | None = None,
    dim: int | None = None,
    l_norm: float | None = None,
) -> None:
    """Mask `amount` of each layer's `weight` (or other keys), normalisation layers included."""
    mask = get_pruning_fn(pruning_fn, dim, l_norm)
    keys = keys_to_prune or ["weight"]
    targets = []
    for name, layer in _layers(model, layers_to_prune).items():
        for key in keys:
            if isinstance(getattr(layer, key, None), Tensor):
                targets.append((layer, key))
            elif layers_to_prune is not None:
                raise AttributeError(f"the layer `{name}` has no `{key}` to prune")
    if not targets:
        raise UsageError(f"no layer of the model has any of {list(keys)} to prune")
    for layer, key in targets:
        mask(layer, name=key, amount=amount)


def remove_reparametrization(
    model: nn.Module, keys_to_prune: Sequence[str], layers_to_prune: Collection[str] | None = None
) -> None:
    """Make the pruning permanent, and remove the masks."""
    for layer in _layers(model, layers_to_prune).values():
        for key in keys_to_prune:
            if hasattr(layer, f"{key}_mask") and hasattr(layer, f"{key}_orig"):
                prune.remove(layer, key)
