"""Tracing in 19.x, where a runner says how a batch reaches the model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from bridge.errors import UsageError
from bridge.utils.export import ModelForwardWrapper


class _ByPosition(ModelForwardWrapper):
    """Takes by position what the method is given by keyword, as the tracer requires."""

    keywords: tuple[str, ...] = ()

    def forward(self, *inputs: Any) -> Any:
        split = len(inputs) - len(self.keywords)
        named = dict(zip(self.keywords, inputs[split:], strict=True))
        return super().forward(*inputs[:split], **named)


class _Traced(Exception):
    """Carries the trace out of the runner, which need not see an output."""


class _Tracer(nn.Module):
    """Stands in for the model, and traces it on whatever the runner passes."""

    def __init__(self, model: nn.Module, method_name: str) -> None:
        super().__init__()
        self.wrapper = _ByPosition(model, method_name)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        self.wrapper.keywords = tuple(kwargs)
        raise _Traced(torch.jit.trace(self.wrapper, (*args, *kwargs.values())))


def trace_model(
    model: nn.Module,
    experiment: Any,
    runner_type: Callable[..., Any],
    method_name: str = "forward",
    mode: str = "eval",
    requires_grad: bool = False,
) -> Any:
    """TorchScript of one method, traced on the CPU with the experiment's first sample."""
    if mode not in ("train", "eval"):
        raise UsageError(f"mode must be 'train' or 'eval', not {mode!r}")
    loaders = experiment.get_loaders(next(iter(experiment.stages)))
    if not loaders:
        raise UsageError("the first stage has no loader to take a sample from")
    loader = next(iter(loaders.values()))
    tracer = _Tracer(model.train(mode == "train").requires_grad_(requires_grad).cpu(), method_name)
    runner = runner_type(tracer, torch.device("cpu"))
    batch = loader.collate_fn([loader.dataset[0]])
    try:
        runner.predict_batch(runner._batch2device(batch, device=runner.device))
    except _Traced as traced:
        return traced.args[0]
    raise UsageError("the runner's `predict_batch` never called the model")
