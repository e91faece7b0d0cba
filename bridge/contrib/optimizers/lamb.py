"""Layer-wise adaptive moments, for large batches (You et al., 2020)."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from bridge.contrib.optimizers.base import (
    Group,
    State,
    TensorwiseOptimizer,
    advance_moments,
    check_ranges,
    trust_ratio,
)


class Lamb(TensorwiseOptimizer):
    """Adam without bias correction, scaled to each tensor's norm unless `adam` is true."""

    _pickled = ("adam",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        adam: bool = False,
    ) -> None:
        check_ranges(betas, lr=lr, eps=eps)
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )
        self.adam = adam

    def _update(self, weights: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        mean, square = advance_moments(state, gradient, group)
        direction = mean / (square.sqrt() + group["eps"])
        if group["weight_decay"]:
            direction.add_(weights, alpha=group["weight_decay"])
        trust = trust_ratio(state, weights, direction)
        weights.add_(direction, alpha=-float(group["lr"] * (1 if self.adam else trust)))


def log_lamb_rs(optimizer: Optimizer, event_writer: Any, token_count: int) -> None:
    """Write histograms of the tensors' norms and trust ratios to TensorBoard."""
    for key in ("weight_norm", "adam_norm", "trust_ratio"):
        if values := [float(state[key]) for state in optimizer.state.values() if key in state]:
            event_writer.add_histogram(f"lamb/{key}", torch.tensor(values), token_count)
