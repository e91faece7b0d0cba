"""Quasi-hyperbolic Adam (Ma and Yarats, 2019)."""

from torch import Tensor
from torch.optim.optimizer import ParamsT

from bridge.contrib.optimizers.base import (
    Group,
    State,
    TensorwiseOptimizer,
    check_ranges,
    start_moments,
)


class QHAdamW(TensorwiseOptimizer):
    """Blends each moment with the newest gradient by `nus`. The decay is not scaled by the rate."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.995, 0.999),
        nus: tuple[float, float] = (0.7, 1.0),
        weight_decay: float = 0.0,
        eps: float = 1e-8,
    ) -> None:
        check_ranges(betas, lr=lr, eps=eps, weight_decay=weight_decay)
        defaults = {"lr": lr, "betas": betas, "nus": nus, "weight_decay": weight_decay, "eps": eps}
        super().__init__(params, defaults)

    def _update(self, weights: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        start_moments(state, gradient, beta1_weight=0.0, beta2_weight=0.0)
        (beta1, beta2), (nu1, nu2) = group["betas"], group["nus"]
        state["beta1_weight"] = 1 + beta1 * state["beta1_weight"]
        state["beta2_weight"] = 1 + beta2 * state["beta2_weight"]
        mean = _blend(state["exp_avg"], gradient, state["beta1_weight"], nu1)
        square = _blend(state["exp_avg_sq"], gradient * gradient, state["beta2_weight"], nu2)
        weights.add_(weights, alpha=-group["weight_decay"])
        weights.addcdiv_(mean, square.sqrt() + group["eps"], value=-group["lr"])


def _blend(average: Tensor, newest: Tensor, total_weight: float, nu: float) -> Tensor:
    """Add `newest` to the running `average`, and return their blend, with `nu` on the average."""
    kept = 1 - 1 / total_weight
    average.mul_(kept).add_(newest, alpha=1 - kept)
    return (average * nu).add_(newest, alpha=1 - nu)
