"""The pieces of `ConfigExperiment` that 20.12 offers as functions, and its type aliases."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bridge.generations.experiments.optimizers import continue_optimizer
from bridge.generations.v20.components import load_checkpoint

Factory = Callable[..., Any]
LateAddCallback = Callable[[Any], None]
FILTER_FN = Callable[[str, int, str], bool]
LOADERS = str | Sequence[str] | Mapping[str, int | Sequence[int]]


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
