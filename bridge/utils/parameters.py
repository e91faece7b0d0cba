"""Freezing, blending and averaging the parameters of models."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from bridge.errors import UsageError


def get_requires_grad(model: nn.Module) -> dict[str, bool]:
    return {name: parameter.requires_grad for name, parameter in model.named_parameters()}


def set_requires_grad(model: nn.Module, requires_grad: Any) -> None:
    """Freeze or unfreeze all parameters, or each as a dict from `get_requires_grad` says."""
    parameters = dict(model.named_parameters())
    if not isinstance(requires_grad, dict):
        requires_grad = dict.fromkeys(parameters, requires_grad)
    if missing := [name for name in parameters if name not in requires_grad]:
        raise UsageError(f"requires_grad has no entry for {', '.join(missing)}")
    for name, parameter in parameters.items():
        parameter.requires_grad = bool(requires_grad[name])


def get_optimizable_params(model_or_params: nn.Module | Iterable[Tensor]) -> list[Tensor]:
    """Return the parameters that are not frozen."""
    if isinstance(model_or_params, nn.Module):
        model_or_params = model_or_params.parameters()
    return [parameter for parameter in model_or_params if parameter.requires_grad]


def soft_update(target: nn.Module, source: nn.Module, tau: float) -> None:
    """Move the target's parameters, but not its buffers, by a fraction `tau` to the source's."""
    # Through `.data`, so that a graph that holds the target can still be run backward.
    for kept, new in zip(target.parameters(), source.parameters(), strict=False):
        kept.data.mul_(1.0 - tau).add_(new.data * tau)


def average_weights(state_dicts: Sequence[Mapping[str, Tensor]]) -> OrderedDict[str, Tensor]:
    """Return the mean of state dicts with the same keys."""
    if not state_dicts:
        raise UsageError("there are no weights to average")
    keys = list(state_dicts[0])
    for position, weights in enumerate(state_dicts):
        if differing := set(keys) ^ set(weights):
            raise KeyError(f"state dicts 0 and {position} differ in {sorted(differing)}")
    count = len(state_dicts)
    return OrderedDict(
        (key, torch.div(sum(state[key] for state in state_dicts), count)) for key in keys
    )
