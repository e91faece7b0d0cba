"""Tracing in 19.x, where a runner says how a batch reaches the model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from bridge.data.lists import get_native_batch_from_loaders
from bridge.errors import UsageError
from bridge.utils import tracing


def trace_model(
    model: nn.Module,
    experiment: Any,
    runner_type: Callable[..., Any],
    method_name: str = "forward",
    mode: str = "eval",
    requires_grad: bool = False,
) -> Any:
    """TorchScript of one method, traced on the CPU with the experiment's first sample."""
    loaders = experiment.get_loaders(next(iter(experiment.stages)))
    if not loaders:
        raise UsageError("the first stage has no loader to take a sample from")

    def predict(tracer: nn.Module, batch: Any) -> None:
        runner = runner_type(tracer, torch.device("cpu"))
        runner.predict_batch(runner._batch2device(batch, device=runner.device))

    batch = get_native_batch_from_loaders(loaders)
    return tracing.trace_model(model.cpu(), predict, batch, method_name, mode, requires_grad)
