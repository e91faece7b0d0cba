"""Optimizers that do not let momentum inflate scale-invariant weights (Heo et al., 2021)."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.optimizer import ParamsT, required

from bridge.contrib.optimizers.base import Group, State, TensorwiseOptimizer, advance_moments


def _project(direction: Tensor, weights: Tensor, gradient: Tensor, group: Group) -> float:
    """Take out of `direction`, in place, its part along weights that look scale-invariant.

    They do if the gradient is nearly orthogonal to each channel, or else to the whole tensor.
    Returns the factor for the weight decay.
    """
    if weights.ndim < 2:
        return 1
    for count in (len(weights), 1):
        rows = weights.reshape(count, -1)
        cosines = F.cosine_similarity(gradient.reshape(count, -1), rows, eps=group["eps"])
        if cosines.abs().max() < group["delta"] / math.sqrt(rows.size(1)):
            units = rows / (rows.norm(dim=1, keepdim=True) + group["eps"])
            radial = units * (units * direction.reshape(count, -1)).sum(1, keepdim=True)
            direction.sub_(radial.reshape(direction.shape))
            return group["wd_ratio"]
    return 1


class AdamP(TensorwiseOptimizer):
    """AdamW with a projected step."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        delta: float = 0.1,
        wd_ratio: float = 0.1,
        nesterov: bool = False,
    ) -> None:
        adam = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(
            params, adam | {"delta": delta, "wd_ratio": wd_ratio, "nesterov": nesterov}
        )

    def _update(self, weights: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        mean, square = advance_moments(state, gradient, group)
        (beta1, beta2), step = group["betas"], state["step"]
        if group["nesterov"]:
            mean = beta1 * mean + (1 - beta1) * gradient
        direction = mean / (square.sqrt() / math.sqrt(1 - beta2**step) + group["eps"])
        decay_factor = _project(direction, weights, gradient, group)
        if group["weight_decay"] > 0:
            weights.mul_(1 - group["lr"] * group["weight_decay"] * decay_factor)
        weights.add_(direction, alpha=-group["lr"] / (1 - beta1**step))


class SGDP(TensorwiseOptimizer):
    """SGD with a projected step. Without `nesterov`, the stored momentum is projected too."""

    def __init__(
        self,
        params: ParamsT,
        lr: Any = required,
        momentum: float = 0,
        weight_decay: float = 0,
        dampening: float = 0,
        nesterov: bool = False,
        eps: float = 1e-8,
        delta: float = 0.1,
        wd_ratio: float = 0.1,
    ) -> None:
        sgd = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        projection = {"eps": eps, "delta": delta, "wd_ratio": wd_ratio}
        super().__init__(params, sgd | {"nesterov": nesterov} | projection)

    def _update(self, weights: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        if not state:
            state["momentum"] = torch.zeros_like(weights)
        momentum = group["momentum"]
        velocity = state["momentum"].mul_(momentum).add_(gradient, alpha=1 - group["dampening"])
        direction = gradient + momentum * velocity if group["nesterov"] else velocity
        decay_factor = _project(direction, weights, gradient, group)
        if group["weight_decay"] > 0:
            weights.mul_(1 - group["lr"] * group["weight_decay"] * decay_factor / (1 - momentum))
        weights.add_(direction, alpha=-group["lr"])
