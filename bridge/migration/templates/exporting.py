"""Writes the model for deployment."""

import contextlib
import copy
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .checkpoints import load_weights


class MethodAsForward(nn.Module):
    def __init__(self, model: nn.Module, method: str) -> None:
        super().__init__()
        self.model, self.method = model, method

    def forward(self, *inputs: Any) -> Any:
        return getattr(self.model, self.method)(*inputs)


@contextlib.contextmanager
def replacing_file(path: str) -> Iterator[str]:
    """A failed export leaves the earlier file whole."""
    partial = Path(f"{path}.part")
    partial.parent.mkdir(parents=True, exist_ok=True)
    yield str(partial)
    partial.replace(path)


def save_traced(
    model: nn.Module, batch: Mapping[str, Any], path: str, keys: list[str], method: str = "forward"
) -> None:
    """In the model's present mode, and on its device."""
    inputs = tuple(batch[key] for key in keys)
    traced = torch.jit.trace(MethodAsForward(model, method), inputs, strict=False)
    with replacing_file(path) as file:
        torch.jit.save(traced, file)


def save_traced_copy(
    model: nn.Module,
    batch: Mapping[str, Any],
    path: str,
    method: str = "forward",
    training: bool = False,
    requires_grad: bool = False,
) -> None:
    """On the CPU. The method's parameters name its inputs in the batch."""
    model = copy.deepcopy(model).cpu().train(training).requires_grad_(requires_grad)
    inputs = {key: batch[key].cpu() for key in inspect.signature(getattr(model, method)).parameters}
    save_traced(model, inputs, path, list(inputs), method)


def save_onnx(
    model: nn.Module,
    batch: Mapping[str, Any],
    path: str,
    keys: list[str],
    method: str = "forward",
    **options: Any,
) -> None:
    """With the tracing exporter, the only one for old opsets."""
    exported = model if method == "forward" else MethodAsForward(model, method)
    with replacing_file(path) as file:
        inputs = tuple(batch[key] for key in keys)
        try:
            torch.onnx.export(exported, inputs, file, dynamo=False, **options)
        except torch.onnx.errors.UnsupportedOperatorError:
            if options.pop("opset_version", None) != 9:  # Catalyst's default gives way to torch's
                raise
            torch.onnx.export(exported, inputs, file, dynamo=False, **options)


def save_quantized(
    model: nn.Module,
    path: str,
    dtype: str = "qint8",
    key: str | None = None,
    weights_from: str | None = None,
) -> None:
    """The state dict of a dynamically quantized copy, alone or under `key`."""
    model = copy.deepcopy(model).cpu()
    load_weights(model, weights_from)
    if torch.backends.quantized.engine == "none":  # as on ARM
        torch.backends.quantized.engine = "qnnpack"
    state = torch.ao.quantization.quantize_dynamic(model, None, getattr(torch, dtype)).state_dict()
    with replacing_file(path) as file:
        torch.save(state if key is None else {key: state}, file)
