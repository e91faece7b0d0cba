"""Parameter groups, weight decay and clipping."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.optim import Optimizer


def parameter_groups(
    model: nn.Module, layerwise: dict[str, Any] | None, decay_biases: bool
) -> list[dict[str, Any]]:
    """A group for each tensor, with the options of every pattern that starts its name."""
    groups = []
    for name, parameter in model.named_parameters():
        group = {"params": [parameter]}
        for pattern, options in (layerwise or {}).items():
            if re.match(pattern, name):
                group.update(options)
        spared = not decay_biases and name.endswith("bias")
        groups.append({**group, "weight_decay": 0.0} if spared else group)
    return groups


def weights_and_biases(model: nn.Module) -> list[dict[str, Any]]:
    """Two groups, of which the biases' has no weight decay."""
    named = list(model.named_parameters())
    weights = [parameter for name, parameter in named if not name.endswith("bias")]
    biases = [parameter for name, parameter in named if name.endswith("bias")]
    return [{"params": weights}, {"params": biases, "weight_decay": 0.0}]


def parameters_of(optimizer: Optimizer) -> list[nn.Parameter]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def take_weight_decay(optimizer: Optimizer, of_first_group: bool = False) -> None:
    """Switch the optimizer's own decay off for an epoch. `decay_weights` applies it instead."""
    groups = optimizer.param_groups
    for group in groups[:1] if of_first_group else groups:
        group.setdefault("decoupled_decay", group.get("weight_decay") or 0.0)
        group["weight_decay"] = 0.0


def return_weight_decay(optimizer: Optimizer) -> None:
    for group in optimizer.param_groups:
        if "decoupled_decay" in group:
            group["weight_decay"] = group.pop("decoupled_decay")


@torch.no_grad()
def decay_weights(optimizer: Optimizer) -> None:
    """Shrink the weights themselves, as AdamW does. A group without a decay gets the first's."""
    first = optimizer.param_groups[0].get("decoupled_decay", 0.0)
    for group in optimizer.param_groups:
        if decay := group.get("decoupled_decay", first):
            for parameter in group["params"]:
                parameter.add_(parameter, alpha=-decay * float(group["lr"]))


def clip_gradients(
    trainer: Trainer, clip: Callable[..., Any], parameters: Iterable[nn.Parameter], *limit: float
) -> Any:
    """On the gradients' true values, which `16-mixed` has scaled up."""
    scaler = getattr(trainer.precision_plugin, "scaler", None)
    if scaler is None:
        return clip(parameters, *limit)
    parameters, scale = list(parameters), scaler.get_scale()
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    if not all(gradient.isfinite().all() for gradient in gradients):
        return torch.tensor(torch.inf)  # the scaler must see this, and leave the step out
    for gradient in gradients:
        gradient.div_(scale)
    norm = clip(parameters, *limit)
    for gradient in gradients:
        gradient.mul_(scale)
    return norm


def gradient_norm(trainer: Trainer, parameters: Iterable[nn.Parameter]) -> torch.Tensor:
    return clip_gradients(trainer, nn.utils.clip_grad_norm_, parameters, torch.inf)


def average_gradients(trainer: Trainer, optimizer: Optimizer) -> None:
    """Across ranks. A bare `loss.backward()` does not, where `manual_backward` would."""
    for parameter in parameters_of(optimizer) if trainer.world_size > 1 else ():
        if parameter.grad is not None:
            parameter.grad = trainer.strategy.reduce(parameter.grad, reduce_op="mean")


def rates_of(optimizer: Optimizer, suffix: str = "") -> dict[str, float]:
    """The first group's `lr` and `momentum`, where it has them."""
    group = optimizer.param_groups[0]
    rates = {"lr": group.get("lr"), "momentum": group.get("betas", [group.get("momentum")])[0]}
    return {name + suffix: float(rate) for name, rate in rates.items() if rate is not None}


def soft_update(target: nn.Module, source: nn.Module, tau: float) -> None:
    """Move the target's parameters a share `tau` of the way to the source's."""
    for kept, new in zip(target.parameters(), source.parameters(), strict=False):
        kept.data.mul_(1.0 - tau).add_(new.data * tau)
