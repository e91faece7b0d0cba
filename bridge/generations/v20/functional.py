"""The pieces of `ConfigExperiment` that 20.12 offers as functions, and its type aliases."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bridge.config.components import take_parameter_groups
from bridge.config.loaders import gpu_factor
from bridge.generations.experiments.cautions import warn_of_flattened_groups
from bridge.generations.v20.components import load_checkpoint, unpack_checkpoint

Factory = Callable[..., Any]
LateAddCallback = Callable[[Any], None]
FILTER_FN = Callable[[str, int, str], bool]
LOADERS = str | Sequence[str] | Mapping[str, int | Sequence[int]]


def do_lr_linear_scaling(
    lr_scaling_params: Mapping[str, Any], batch_size: int, per_gpu_scaling: bool
) -> tuple[float, float]:
    """The rate for this batch size, and its ratio to the base rate."""
    total = batch_size * gpu_factor(per_gpu_scaling)
    factor = total / lr_scaling_params.get("base_batch_size", 256)
    return lr_scaling_params["lr"] * factor, factor


def get_model_parameters(
    models: Any,
    models_keys: Any,
    layerwise_params: Any,
    no_bias_weight_decay: bool,
    lr_scaling: float,
) -> list[dict[str, Any]]:
    """A group for each tensor of the chosen models."""
    rules = {"layerwise_params": layerwise_params, "no_bias_weight_decay": no_bias_weight_decay}
    groups = take_parameter_groups(models, {**rules, "_model": models_keys}, batch_size=1)
    return [it | {"lr": it["lr"] * lr_scaling} if "lr" in it else it for it in groups]


def continue_optimizer(optimizer: Any, checkpoint: Any, key: Any, options: Any) -> Any:
    """Load its state, then write `options` over every group, layerwise ones included."""
    options = {name: it for name, it in options.items() if name != "optimizer"}
    warn_of_flattened_groups(optimizer, options)
    unpack_checkpoint(checkpoint, optimizer=optimizer if key is None else {key: optimizer})
    for group in optimizer.param_groups:
        group.update(options)
    return optimizer


def load_optimizer_from_checkpoint(
    optimizer: Any,
    checkpoint_path: str,
    checkpoint_optimizer_key: str | None,
    model_parameters: Any,
    optimizer_params: Mapping[str, Any],
) -> Any:
    """`model_parameters` is not needed: torch moves the state to their device itself."""
    checkpoint = load_checkpoint(checkpoint_path)
    return continue_optimizer(optimizer, checkpoint, checkpoint_optimizer_key, optimizer_params)
