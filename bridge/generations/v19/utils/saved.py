"""Tracing the model of a log folder, in 19.x."""

from pathlib import Path
from typing import Any

from bridge.callbacks.packing import load_weights
from bridge.config.files import load_config
from bridge.data.lists import get_native_batch_from_loaders
from bridge.generations.experiments.command import import_experiment_and_runner
from bridge.generations.experiments.saved_run import saved_expdir, stage_named
from bridge.generations.experiments.tracing import trace_with_runner
from bridge.generations.v19.command import build_runner
from bridge.runtime.checkpoints.io import load_checkpoint
from bridge.utils.devices import Device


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
    """Trace on a loader's first sample, with the code that was saved with the run."""
    config = load_config(Path(logdir, "configs", "_config.json"))
    experiment_class, runner_class = import_experiment_and_runner(saved_expdir(logdir, config))
    experiment, runner = experiment_class(config), build_runner(runner_class, config)
    stage = stage_named(experiment, stage)
    model = experiment.get_model(stage)
    load_weights(load_checkpoint(Path(logdir, "checkpoints", f"{checkpoint_name}.pth")), model)
    runner.model, runner.device = model.to(device), device
    sample = get_native_batch_from_loaders(experiment.get_loaders(stage), loader or 0)
    batch = runner._batch2device(sample, device=device)
    return trace_with_runner(
        model, runner, batch, method_name, mode, requires_grad, opt_level, device
    )


def trace_first_stage(
    logdir: Any,
    method_name: str,
    checkpoint_name: str = "best",
    mode: str = "eval",
    requires_grad: bool = False,
) -> Any:
    """`trace_model_from_checkpoint` until 19.11.3."""
    return trace_model_from_checkpoint(
        logdir, method_name, checkpoint_name, mode=mode, requires_grad=requires_grad
    )
