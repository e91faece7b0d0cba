"""What the optimizers that update one tensor at a time have in common."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from bridge.errors import UsageError

Group = dict[str, Any]
State = dict[str, Any]


class TensorwiseOptimizer(Optimizer):
    """Calls `_update` for each parameter that has a gradient."""

    _pickled: tuple[str, ...] = ()
    """The attributes to copy or pickle, beside those that `Optimizer` handles."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {name: getattr(self, name) for name in self._pickled}

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    # Through `.data`, a graph that was built before the step stays usable after it.
                    self._update(parameter.data, parameter.grad.data, self.state[parameter], group)
        return loss

    def _update(self, weights: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        raise NotImplementedError


def start_moments(state: State, gradient: Tensor, **counters: float) -> None:
    """Give a new state its counters and two moments of zero."""
    if gradient.is_sparse:
        raise UsageError(
            "this optimizer cannot use sparse gradients",
            fix="give those parameters to torch.optim.SparseAdam",
        )
    if not state:
        state.update(counters)
        state.update(exp_avg=torch.zeros_like(gradient), exp_avg_sq=torch.zeros_like(gradient))


def advance_moments(state: State, gradient: Tensor, group: Group) -> tuple[Tensor, Tensor]:
    """Count a step, and return Adam's running means of the gradient and of its square."""
    start_moments(state, gradient, step=0)
    state["step"] += 1
    for key in ("exp_avg", "exp_avg_sq"):
        state[key] = state[key].to(gradient.dtype)  # loading casts them to the parameter's type
    beta1, beta2 = group["betas"]
    return (
        state["exp_avg"].mul_(beta1).add_(gradient, alpha=1 - beta1),
        state["exp_avg_sq"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2),
    )


def trust_ratio(state: State, weights: Tensor, compared: Tensor) -> Tensor | int:
    """Return the weights' norm, capped at 10, over that of `compared`; store all in `state`."""
    above, below = (weights**2).sum().sqrt().clamp(max=10), (compared**2).sum().sqrt()
    ratio = above / below if above and below else 1
    state.update(weight_norm=above, adam_norm=below, trust_ratio=ratio)
    return ratio


def check_ranges(betas: tuple[float, float], **not_negative: float) -> None:
    if not all(0 <= beta < 1 for beta in betas):
        raise UsageError(f"`betas` must be at least 0 and below 1, not {betas}")
    for name, value in not_negative.items():
        if not value >= 0:
            raise UsageError(f"`{name}` must be at least 0, not {value}")
