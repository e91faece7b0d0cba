"""Which parameters a loss reaches."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from bridge.errors import UsageError

_logger = logging.getLogger("bridge.model_utils")


def detect_anomalous_params(loss: Tensor, model: nn.Module) -> dict[str, torch.Size]:
    """Log and return the shapes, by name, of the trainable parameters outside the loss's graph."""
    if not isinstance(loss, Tensor):
        raise UsageError(f"`loss` must be a tensor, not {type(loss).__name__}")
    if not isinstance(model, nn.Module):
        raise UsageError(f"`model` must be a torch.nn.Module, not {type(model).__name__}")
    unreached = outside_graph(loss, model)
    for name, shape in unreached.items():
        _logger.warning("the loss does not reach the parameter %s", listing({name: shape}))
    return unreached


def outside_graph(loss: Tensor, model: nn.Module) -> dict[str, torch.Size]:
    reached = _leaves(loss)
    return {
        name: shape_of(parameter)
        for name, parameter in model.named_parameters()
        if parameter.requires_grad and parameter not in reached
    }


def shape_of(parameter: nn.Parameter) -> torch.Size:
    """Return a parameter's shape, or `[0]` for a lazy one that has not been initialised."""
    return torch.Size([0]) if nn.parameter.is_lazy(parameter) else parameter.shape


def listing(shapes: Mapping[str, torch.Size]) -> str:
    return ", ".join(f"{name} of shape {list(shape)}" for name, shape in shapes.items())


def _leaves(loss: Tensor) -> set[Tensor]:
    leaves = {loss}
    seen: set[Any] = set()
    waiting: list[Any] = [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting.extend(source for source, _ in node.next_functions)
            if isinstance(leaf := getattr(node, "variable", None), Tensor):
                leaves.add(leaf)
    return leaves
