"""Tracing and quantizing the model of a runner or of a log folder, in 20.x."""

import contextlib
import copy
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bridge.base.distributed import get_nn_from_ddp_module
from bridge.base.files import replacing
from bridge.callbacks.packing import load_weights
from bridge.config.files import load_config
from bridge.data.lists import get_native_batch_from_loaders
from bridge.errors import UsageError, suggest
from bridge.generations.experiments.saved_run import saved_expdir, stage_named
from bridge.generations.experiments.tracing import trace_with_runner
from bridge.generations.v20.served import served
from bridge.generations.v20.state import StageFields
from bridge.runtime.checkpoints.io import load_checkpoint
from bridge.utils.devices import Device, any2device
from bridge.utils.export import quantize_model, require_one_model
from bridge.utils.parameters import get_requires_grad, set_requires_grad
from bridge.utils.tracing import export_path, trace_model


def _load(model: nn.Module, logdir: Any, checkpoint_name: str) -> None:
    load_weights(load_checkpoint(Path(logdir, "checkpoints", f"{checkpoint_name}.pth")), model)


@contextlib.contextmanager
def _restored(model: nn.Module, device: Device) -> Iterator[None]:
    weights = copy.deepcopy(model.state_dict())
    is_training, requires_grad = model.training, get_requires_grad(model)
    try:
        yield
    finally:
        model.to(device).train(is_training).load_state_dict(weights)
        set_requires_grad(model, requires_grad)


def _inputs_of(method: Any, batch: Any, input_key: Any) -> dict[str, Any]:
    """The values that the parameters name. Failing that, the first gets the runner's input."""
    inputs = {}
    for index, (name, parameter) in enumerate(inspect.signature(method).parameters.items()):
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name in batch:
            inputs[name] = batch[name]
        elif not index and not is_variadic and isinstance(input_key, str) and input_key in batch:
            inputs[name] = batch[input_key]
        elif not index or (parameter.default is parameter.empty and not is_variadic):
            raise UsageError(f"the batch has no `{name}` to trace with", fix=suggest(name, batch))
    return inputs


def trace_model_from_runner(
    runner: StageFields,
    checkpoint_name: str | None = None,
    method_name: str = "forward",
    mode: str = "eval",
    requires_grad: bool = False,
    opt_level: str | None = None,
    device: Device = "cpu",
) -> Any:
    """Trace on the values of the last batch that the method's parameters name.

    The trace has weights of its own, and the runner's model is left as it was.
    """
    model = require_one_model(get_nn_from_ddp_module(runner.model), "traced")
    if not isinstance(runner.input, Mapping):
        problem = (
            f"the batch is a {type(runner.input).__name__}, so nothing names the model's inputs"
        )
        raise UsageError(problem, fix="have the dataset give a dict, or call `runner.trace`")
    # Another method, such as a decoder, need not take what `forward` does.
    input_key = getattr(runner, "input_key", None) if method_name == "forward" else None
    batch = any2device(_inputs_of(getattr(model, method_name), runner.input, input_key), device)
    how = (method_name, mode, requires_grad, opt_level)
    with _restored(model, runner.device):
        if checkpoint_name is not None:
            _load(model, runner.logdir, checkpoint_name)
        return copy.deepcopy(
            trace_model(model.to(device), lambda tracer, inputs: tracer(**inputs), batch, *how)
        )


def trace_model_from_state(
    state: StageFields,
    checkpoint_name: str | None = None,
    method_name: str = "forward",
    mode: str = "eval",
    requires_grad: bool = False,
    opt_level: str | None = None,
    device: Device = "cpu",
) -> Any:
    """`trace_model_from_runner`, as 20.05.1 spelt it."""
    how = (method_name, mode, requires_grad, opt_level, device)
    return trace_model_from_runner(state, checkpoint_name, *how)


def _reopen(logdir: Any, checkpoint_name: str, stage: str | None) -> tuple[Any, Any, str, Any]:
    """The experiment, runner, stage and model of a run, from the code saved with it."""
    config = load_config(Path(logdir, "configs", "_config.json"))
    code = saved_expdir(logdir, config)
    prepare = served("utils", "prepare_config_api_components")
    experiment, runner, _ = prepare(expdir=code, config=config)
    name = stage_named(experiment, stage)
    model = experiment.get_model(name)
    _load(model, logdir, checkpoint_name)
    return experiment, runner, name, model


def trace_model_from_checkpoint(
    logdir: Any,
    method_name: str,
    checkpoint_name: str,
    stage: str | None = None,
    loader: str | int | None = None,
    mode: str = "eval",
    requires_grad: bool = False,
    opt_level: str | None = None,
    device: Device = "cpu",
) -> Any:
    """Trace a saved model on one sample, by default the first stage's first."""
    experiment, runner, stage, model = _reopen(logdir, checkpoint_name, stage)
    runner.model, runner.device = model, device
    batch = get_native_batch_from_loaders(experiment.get_loaders(stage), loader or 0)
    how = (method_name, mode, requires_grad, opt_level, device)
    return trace_with_runner(model, runner, batch, *how)


def quantize_model_from_checkpoint(
    logdir: Any,
    checkpoint_name: str,
    stage: str | None = None,
    qconfig_spec: Any = None,
    dtype: torch.dtype = torch.qint8,
    backend: str | None = None,
) -> nn.Module:
    """A saved model, dynamically quantized."""
    if backend is not None:
        torch.backends.quantized.engine = backend
    *_, model = _reopen(logdir, checkpoint_name, stage)
    return quantize_model(model, qconfig_spec, dtype)


def save_quantized_model(
    model: nn.Module,
    logdir: Any = None,
    checkpoint_name: str | None = None,
    out_dir: Any = None,
    out_model: Any = None,
) -> None:
    """Write the state dict, by default to `logdir/quantized/<checkpoint_name>_quantized.pth`."""
    path = export_path(out_model, out_dir, logdir, "quantized", f"{checkpoint_name}_quantized.pth")
    with replacing(path) as file:
        torch.save(model.state_dict(), file)
