"""Models for deployment: traced, quantized, or in ONNX."""

import functools
import inspect
import os
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import nn

from bridge.base.distributed import get_nn_from_ddp_module
from bridge.base.extras import require
from bridge.errors import UsageError
from bridge.notices import notify

_DEFAULT_OPSET = 9


class ModelForwardWrapper(nn.Module):
    """A module whose `forward` is another method of `model`."""

    def __init__(self, model: nn.Module, method_name: str) -> None:
        super().__init__()
        self.model = model
        self.method_name = method_name

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        method = getattr(self.model, self.method_name)
        return method(*args, **kwargs)


class _ByPosition(ModelForwardWrapper):
    """Takes the method's keyword arguments by position, as the tracer requires."""

    keywords: tuple[str, ...] = ()

    def forward(self, *inputs: Any) -> Any:
        split = len(inputs) - len(self.keywords)
        named = dict(zip(self.keywords, inputs[split:], strict=True))
        return super().forward(*inputs[:split], **named)


def trace_call(
    model: nn.Module, method_name: str, args: Any, kwargs: Mapping[str, Any], **options: Any
) -> Any:
    """Trace one call. The trace takes the keywords by position, in the method's order."""
    declared = inspect.signature(getattr(model, method_name)).parameters
    wrapper = _ByPosition(model, method_name)
    wrapper.keywords = tuple(
        dict.fromkeys([*(name for name in declared if name in kwargs), *kwargs])
    )
    inputs = (*args, *(kwargs[name] for name in wrapper.keywords))
    return torch.jit.trace(wrapper, inputs, **{"strict": False, **options})  # it may give a dict


def require_one_model(model: Any, done: str) -> Any:
    if not isinstance(model, Mapping):
        return model
    fix = "pass one of them, or a module whose `forward` calls them"
    raise UsageError(f"a dict of models cannot be {done}", fix=fix)


def _needs_spreading(method: Any, batch: Any) -> bool:
    """Whether the method cannot take the whole batch as its one argument."""
    try:
        inspect.signature(method).bind(batch)
    except TypeError:
        return True
    except ValueError:  # TorchScript's methods have no signature
        pass
    return False


def trace_model(model: nn.Module, batch: Any, method_name: str = "forward") -> Any:
    """Trace one method in the model's current mode. The weights are under `model.`."""
    plain = require_one_model(get_nn_from_ddp_module(model), "traced")
    if isinstance(batch, Mapping) and _needs_spreading(getattr(plain, method_name), batch):
        return trace_call(plain, method_name, (), batch)
    return torch.jit.trace(ModelForwardWrapper(plain, method_name), batch, strict=False)


def _check_quantized_type(name: str) -> None:
    if name not in ("qint8", "quint8"):
        raise UsageError(f"the quantized type must be 'qint8' or 'quint8', not {name!r}")


def quantize_model(model: Any, qconfig_spec: Any = None, dtype: str | torch.dtype = "qint8") -> Any:
    """Return a dynamically quantized copy, of each if it is a dict. The model moves to the CPU."""
    if isinstance(model, Mapping):
        return {key: quantize_model(member, qconfig_spec, dtype) for key, member in model.items()}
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
    opset_version: int = _DEFAULT_OPSET,
    do_constant_folding: bool = False,
    return_model: bool = False,
    verbose: bool = False,
) -> Any:
    """Export one method as ONNX with the tracing exporter, the only one for old opsets."""
    onnx = require("onnx", "onnx_export")
    plain = require_one_model(get_nn_from_ddp_module(model), "exported")
    is_spread = isinstance(batch, list) and _needs_spreading(getattr(plain, method_name), batch)
    export = functools.partial(
        torch.onnx.export,
        plain if method_name == "forward" else ModelForwardWrapper(plain, method_name),
        tuple(batch) if is_spread else batch,
        file,
        input_names=None if input_names is None else list(input_names),
        output_names=output_names,
        dynamic_axes=dynamic_axes,
        do_constant_folding=do_constant_folding,
        verbose=verbose,
        dynamo=False,
    )
    try:
        export(opset_version=opset_version)
    except torch.onnx.errors.UnsupportedOperatorError:
        if opset_version != _DEFAULT_OPSET:
            raise
        export()
        notify(
            f"ONNX opset {opset_version} lacks an operator, so the file has torch's default opset"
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
