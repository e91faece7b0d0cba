"""Models for deployment: traced, quantized, or in ONNX."""

import os
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from bridge.base.distributed import get_nn_from_ddp_module
from bridge.base.extras import require
from bridge.errors import UsageError


class ModelForwardWrapper(nn.Module):
    """A module whose `forward` is another method of `model`."""

    def __init__(self, model: nn.Module, method_name: str) -> None:
        super().__init__()
        self.model = model
        self.method_name = method_name

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        method = getattr(self.model, self.method_name)
        return method(*args, **kwargs)


def trace_model(model: nn.Module, batch: Any, method_name: str = "forward") -> Any:
    """Trace one method in the model's current mode. The weights are under `model.`."""
    return torch.jit.trace(ModelForwardWrapper(get_nn_from_ddp_module(model), method_name), batch)


def _check_quantized_type(name: str) -> None:
    if name not in ("qint8", "quint8"):
        raise UsageError(f"the quantized type must be 'qint8' or 'quint8', not {name!r}")


def quantize_model(
    model: nn.Module, qconfig_spec: Any = None, dtype: str | torch.dtype = "qint8"
) -> nn.Module:
    """Return a dynamically quantized copy. The model itself is moved to the CPU."""
    if isinstance(dtype, str):
        _check_quantized_type(dtype)
        dtype = getattr(torch, dtype)
    if torch.backends.quantized.engine == "none":  # as on ARM
        torch.backends.quantized.engine = "qnnpack"
    plain = get_nn_from_ddp_module(model).cpu()
    return torch.ao.quantization.quantize_dynamic(plain, qconfig_spec, dtype)


def quantizing_options(qconfig_spec: Any, dtype: str | torch.dtype) -> dict[str, Any]:
    """For a description."""
    return {"qconfig_spec": qconfig_spec, "dtype": str(dtype).removeprefix("torch.")}


def onnx_export(
    model: nn.Module,
    batch: Any,
    file: Any,
    method_name: str = "forward",
    input_names: Iterable[str] | None = None,
    output_names: list[str] | None = None,
    dynamic_axes: Any = None,
    opset_version: int = 9,
    do_constant_folding: bool = False,
    return_model: bool = False,
    verbose: bool = False,
) -> Any:
    """Export one method as ONNX with the tracing exporter, the only one for old opsets."""
    onnx = require("onnx", "onnx_export")
    plain = get_nn_from_ddp_module(model)
    torch.onnx.export(
        plain if method_name == "forward" else ModelForwardWrapper(plain, method_name),
        batch,
        file,
        input_names=None if input_names is None else list(input_names),
        output_names=output_names,
        dynamic_axes=dynamic_axes,
        opset_version=opset_version,
        do_constant_folding=do_constant_folding,
        verbose=verbose,
        dynamo=False,
    )
    return onnx.load(file) if return_model else None


def quantize_onnx_model(
    onnx_model_path: Any, quantized_model_path: Any, qtype: str = "qint8", verbose: bool = False
) -> None:
    """Write a copy of an ONNX file with 8-bit weights."""
    _check_quantized_type(qtype)
    tools = require("onnxruntime.quantization", "quantize_onnx_model")
    weight_type = tools.QuantType.QInt8 if qtype == "qint8" else tools.QuantType.QUInt8
    tools.quantize_dynamic(onnx_model_path, quantized_model_path, weight_type=weight_type)
    if verbose:
        for path in (onnx_model_path, quantized_model_path):
            print(f"{path}: {os.path.getsize(path) / 2**20:.2f} MB")
