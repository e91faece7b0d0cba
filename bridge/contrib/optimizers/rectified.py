"""Adam with a rectified variance (Liu et al., 2020)."""

import math
from typing import NamedTuple

from torch import Tensor
from torch.optim.optimizer import ParamsT

from bridge.contrib.optimizers.base import (
    Group,
    State,
    TensorwiseOptimizer,
    advance_moments,
    trust_ratio,
)
from bridge.notices import notify

_REMEMBERED_STEPS = 10


class _StepSize(NamedTuple):
    step: int
    settings: tuple[float, ...]
    adaptive: bool
    value: float


def _step_size(step: int, rate: float, beta1: float, beta2: float) -> _StepSize:
    decayed = beta2**step
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * step * decayed / (1 - decayed)
    adaptive, factor = length >= 5, 1.0
    if adaptive:
        rectifier = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        factor = math.sqrt((1 - decayed) * rectifier)
    return _StepSize(step, (rate, beta1, beta2), adaptive, rate * factor / (1 - beta1**step))


class _Rectified(TensorwiseOptimizer):
    _pickled = ("buffer",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )
        self.buffer: list[_StepSize | None] = [None] * _REMEMBERED_STEPS

    def _shared_step_size(self, step: int, rate: float, group: Group) -> _StepSize:
        """Return the step size, shared by tensors at one step whose groups have equal settings."""
        slot, settings = step % _REMEMBERED_STEPS, (rate, *group["betas"])
        size = self.buffer[slot]
        if size is not None and size.step == step and size.settings == settings:
            return size
        if size is not None and size.step == step:
            notify(
                f"{type(self).__name__} steps each group by its own `lr` and `betas`. Catalyst "
                "reused the step size of the first tensor to reach a step, so results differ."
            )
        size = self.buffer[slot] = _step_size(step, *settings)
        return size


def _decayed(weights: Tensor, group: Group) -> Tensor:
    """Return the weights in float32 after decoupled decay; in place if they are float32."""
    precise = weights.float()
    if group["weight_decay"]:
        precise.add_(precise, alpha=-group["weight_decay"] * group["lr"])
    return precise


def _moved(weights: Tensor, mean: Tensor, spread: Tensor | None, size: float) -> Tensor:
    if spread is None:
        return weights.add(mean, alpha=-size)
    return weights.addcdiv(mean, spread, value=-size)


class RAdam(_Rectified):
    """Rectified Adam. Unlike torch's, it decouples the weight decay."""

    def _update(self, weights: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        mean, square = advance_moments(state, gradient.float(), group)
        size = self._shared_step_size(state["step"], group["lr"], group)
        spread = square.sqrt() + group["eps"] if size.adaptive else None
        weights.copy_(_moved(_decayed(weights, group), mean, spread, size.value))


class Ralamb(_Rectified):
    """`RAdam`'s step, times the ratio of a tensor's norms before and after it."""

    def _update(self, weights: Tensor, gradient: Tensor, state: State, group: Group) -> None:
        mean, square = advance_moments(state, gradient.float(), group)
        size = self._shared_step_size(state["step"], 1.0, group)
        spread = square.sqrt() + group["eps"] if size.adaptive else None
        start, length = _decayed(weights, group), size.value * group["lr"]
        trust = trust_ratio(state, weights, _moved(start, mean, spread, length))
        weights.copy_(_moved(start, mean, spread, float(length * trust)))
