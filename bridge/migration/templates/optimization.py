"""Parameter groups and weight decay."""

import re
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer


def parameter_groups(
    model: nn.Module, layerwise: dict[str, Any], decay_biases: bool
) -> list[dict[str, Any]]:
    """A group for each tensor, with the options of every pattern that starts its name."""
    groups = []
    for name, parameter in model.named_parameters():
        group = {"params": [parameter]}
        for pattern, options in layerwise.items():
            if re.match(pattern, name):
                group.update(options)
        spared = not decay_biases and name.endswith("bias")
        groups.append({**group, "weight_decay": 0.0} if spared else group)
    return groups


def take_over_weight_decay(optimizer: Optimizer) -> None:
    """Switch the optimizer's own decay off. `decay_weights` applies it instead."""
    for group in optimizer.param_groups:
        group["decoupled_decay"] = group.get("weight_decay", 0.0)
        group["weight_decay"] = 0.0


@torch.no_grad()
def decay_weights(optimizer: Optimizer) -> None:
    """Shrink the weights themselves, as AdamW does, whatever the optimizer."""
    for group in optimizer.param_groups:
        for parameter in group["params"] if group["decoupled_decay"] else ():
            parameter.add_(parameter, alpha=-group["decoupled_decay"] * group["lr"])
