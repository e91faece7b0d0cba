"""The norms of a model's gradients, which the optimizer callback clears right after its step."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from bridge.base.distributed import get_nn_from_ddp_module


def gradient_norms(model: Any, prefix: str, norm_type: float) -> dict[str, float]:
    """By `{prefix}/{parameter's path}`, and `{prefix}/total`. A missing gradient counts as 0."""
    plain = get_nn_from_ddp_module(nn.ModuleDict(model) if isinstance(model, Mapping) else model)
    norms = {
        f"{prefix}/{name.replace('.', '/')}": _norm(parameter.grad, norm_type)
        for name, parameter in plain.named_parameters()
    }
    total = _norm(torch.tensor(list(norms.values()), dtype=torch.float64), norm_type)
    return {**norms, f"{prefix}/total": total}


def _norm(values: torch.Tensor | None, norm_type: float) -> float:
    return 0.0 if values is None else values.detach().norm(norm_type).item()


class StepWatch:
    """Calls `measure` just before each step of an optimizer, or of any in a mapping."""

    def __init__(self, optimizers: Any, measure: Callable[[], None]) -> None:
        members = optimizers.values() if isinstance(optimizers, Mapping) else [optimizers]
        self._hooks = [
            optimizer.register_step_pre_hook(lambda *_: measure())
            for optimizer in members
            if optimizer is not None
        ]

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
