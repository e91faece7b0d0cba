"""Writing the model for deployment, as it is when a stage ends."""

import copy
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from bridge.base.files import replacing
from bridge.base.lookup import pick
from bridge.descriptions.decisions import Export
from bridge.generations.v21.callback import Callback, CallbackNode, CallbackOrder
from bridge.generations.v21.state import StagedRunnerState
from bridge.utils.export import onnx_export, quantize_model, quantizing_options, trace_model


class _ExportingCallback(Callback):
    def __init__(self, logdir: str | Path | None, filename: str) -> None:
        super().__init__(CallbackOrder.external_extra, CallbackNode.master)
        self.filename = str(Path(logdir or "", filename))


def _last_inputs(runner: StagedRunnerState, keys: str | Sequence[str]) -> tuple[Any, ...]:
    names = [keys] if isinstance(keys, str) else keys
    return tuple(runner.engine.sync_device(pick(runner.batch, key, "batch key")) for key in names)


def _method(name: str) -> dict[str, Any]:
    return {} if name == "forward" else {"method": name}


class TracingCallback(_ExportingCallback):
    """Traces `method_name` on the last batch, in the mode of the last loader."""

    def __init__(
        self,
        input_key: str | Sequence[str],
        logdir: str | Path | None = None,
        filename: str = "traced_model.pth",
        method_name: str = "forward",
    ) -> None:
        super().__init__(logdir, filename)
        self.input_key = [input_key] if isinstance(input_key, str) else input_key
        self.method_name = method_name

    def describe(self) -> Export:
        return Export(
            format="torchscript",
            path=self.filename,
            input_keys=tuple(self.input_key),
            options=_method(self.method_name),
        )

    def on_stage_end(self, runner: StagedRunnerState) -> None:
        traced = trace_model(runner.model, _last_inputs(runner, self.input_key), self.method_name)
        with replacing(self.filename) as stream:
            torch.jit.save(traced, stream)


class OnnxCallback(_ExportingCallback):
    """Exports `method_name` on the last batch."""

    def __init__(
        self,
        input_key: str | Sequence[str],
        logdir: str | Path | None = None,
        filename: str = "onnx.py",
        method_name: str = "forward",
        input_names: Iterable[str] | None = None,
        output_names: list[str] | None = None,
        dynamic_axes: Any = None,
        opset_version: int = 9,
        do_constant_folding: bool = False,
        verbose: bool = False,
    ) -> None:
        super().__init__(logdir, filename)
        self.input_key, self.method_name = input_key, method_name
        self.input_names, self.output_names = input_names, output_names
        self.dynamic_axes, self.opset_version = dynamic_axes, opset_version
        self.do_constant_folding, self.verbose = do_constant_folding, verbose

    def describe(self) -> Export:
        keys = [self.input_key] if isinstance(self.input_key, str) else self.input_key
        names = "input_names output_names dynamic_axes opset_version do_constant_folding verbose"
        given = {name: value for name in names.split() if (value := vars(self)[name]) is not None}
        options = _method(self.method_name) | given
        return Export(format="onnx", path=self.filename, input_keys=tuple(keys), options=options)

    def on_stage_end(self, runner: StagedRunnerState) -> None:
        with replacing(self.filename) as stream:
            onnx_export(
                runner.model,
                _last_inputs(runner, self.input_key),
                stream,
                method_name=self.method_name,
                input_names=self.input_names,
                output_names=self.output_names,
                dynamic_axes=self.dynamic_axes,
                opset_version=self.opset_version,
                do_constant_folding=self.do_constant_folding,
                verbose=self.verbose,
            )


class QuantizationCallback(_ExportingCallback):
    """Writes a checkpoint of a dynamically quantized copy."""

    def __init__(
        self,
        logdir: str | Path | None = None,
        filename: str = "quantized.pth",
        qconfig_spec: Any = None,
        dtype: str | torch.dtype = "qint8",
    ) -> None:
        super().__init__(logdir, filename)
        self.qconfig_spec, self.dtype = qconfig_spec, dtype

    def describe(self) -> Export:
        options = quantizing_options(self.qconfig_spec, self.dtype) | {"key": "model_state_dict"}
        return Export(format="quantized", path=self.filename, options=options)

    def on_stage_end(self, runner: StagedRunnerState) -> None:
        # A copy, since quantizing moves a model to the CPU.
        quantized = quantize_model(copy.deepcopy(runner.model), self.qconfig_spec, self.dtype)
        runner.engine.save_checkpoint(runner.engine.pack_checkpoint(model=quantized), self.filename)
