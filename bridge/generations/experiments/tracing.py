"""Tracing a model as a runner calls it."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from bridge.errors import UsageError
from bridge.utils import tracing
from bridge.utils.devices import Device


def trace_with_runner(
    model: nn.Module,
    runner: Any,
    batch: Any = None,
    method_name: str = "forward",
    mode: str = "eval",
    requires_grad: bool = False,
    opt_level: str | None = None,
    device: Device = "cpu",
    predict_params: Mapping[str, Any] | None = None,
) -> Any:
    """TorchScript of the call that the runner's `predict_batch` makes."""
    if runner is None:
        raise UsageError("tracing needs a runner, to pass the batch to the model")

    def predict(tracer: nn.Module, inputs: Any, **options: Any) -> None:
        before = runner.model, runner.device
        try:
            runner.model, runner.device = tracer, device
            runner.predict_batch(inputs, **options)
        finally:
            runner.model, runner.device = before

    return tracing.trace_model(
        model, predict, batch, method_name, mode, requires_grad, opt_level, device, predict_params
    )
