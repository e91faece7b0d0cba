"""Compares the ranks' settings before they train, since a seed cannot make these equal."""

import functools
import inspect
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from bridge.base import ranks
from bridge.errors import BridgeError
from bridge.runtime.components import members_of, optimizers_in
from bridge.runtime.coordination import sync_points
from bridge.runtime.stage import Stage

ONE_SOURCE = (
    "each rank repeats the script: seed whatever draws this with a generator of its own, and sort "
    "what comes from a set or a folder's listing; or train in one process"
)


def compare(action: str, settings: Mapping[str, str]) -> None:
    """Raise on every rank unless all have the same settings. See `sync_points.exchange`."""
    first, *others = sync_points.exchange(action, dict(settings))
    for rank, other in enumerate(others, 1):
        for name in {**first, **other}:
            one, another = (side.get(name, "absent") for side in (first, other))
            if one != another:
                problem = f"{name} is {one} on rank 0, but {another} on rank {rank}"
                raise BridgeError(
                    f"the ranks would train different runs: {problem}", fix=ONE_SOURCE
                )


def compare_stage(stage: Stage) -> None:
    settings = {"the number of epochs": str(stage.num_epochs)}
    settings |= describe_optimizers(optimizers_in(stage.optimizer))
    for number, scheduler in enumerate(members_of(stage.scheduler), 1):
        settings |= _describe(f"scheduler {number}", scheduler, vars(scheduler))
    for kind, component in ("model", stage.model), ("criterion", _criterion_of(stage)):
        modules = nn.ModuleList(
            member for member in members_of(component) if isinstance(member, nn.Module)
        )
        for name, layer in modules.named_modules():
            settings |= _describe(f"the layer `{kind}.{name}`", layer, _arguments_of(layer))
    compare("starts a stage", settings)


def _criterion_of(stage: Stage) -> Any:
    return getattr(stage.state, "criterion", None)


def _arguments_of(layer: nn.Module) -> dict[str, Any]:
    """Return a layer's constructor arguments. Other attributes may depend on the rank's batches."""
    names = _parameter_names(type(layer).__init__)
    return {name: value for name, value in vars(layer).items() if name in names}


@functools.lru_cache(maxsize=1024)
def _parameter_names(constructor: Any) -> set[str]:
    return set(inspect.signature(constructor).parameters)


def describe_optimizers(optimizers: list[Any]) -> dict[str, str]:
    settings = {"the number of optimizers": str(len(optimizers))}
    for number, optimizer in enumerate(optimizers, 1):
        for index, group in enumerate(optimizer.param_groups):
            settings |= _describe(f"optimizer {number}, group {index}", optimizer, group)
    return settings


def describe_shapes(tensors: Iterable[Tensor]) -> dict[str, str]:
    return {
        f"the shape of parameter {i}": str(list(tensor.shape)) for i, tensor in enumerate(tensors)
    }


def _describe(title: str, owner: Any, values: Mapping[str, Any]) -> dict[str, str]:
    """Describe an object by its class and its numeric values, except those that name the rank."""
    numbers = {name: _as_numbers(value) for name, value in values.items() if "rank" not in name}
    named = {
        f"`{name}` of {title}": str(number)
        for name, number in numbers.items()
        if number is not None
    }
    return {f"the class of {title}": type(owner).__name__, **named}


def _as_numbers(value: Any) -> Any:
    if isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value):
        return value
    if isinstance(value, Tensor) and value.numel() == 1:
        return value.item()
    return value if isinstance(value, int | float) else None


def share_logdir(stage: Stage) -> None:
    """Use rank 0's logdir, since a script may have named it by each rank's own clock."""
    folder = _first_ranks_folders({"": stage.logdir}).get("")
    if folder is not None:
        stage.move_logdir(folder)


def share_callbacks_logdirs(stage: Stage) -> None:
    """Use rank 0's logdir for the state and for the callbacks that have their own."""
    holders = {
        "": stage.state,
        **{type(callback).__name__: callback for callback in stage.callbacks.values()},
    }
    own = {name: getattr(holder, "__dict__", {}).get("logdir") for name, holder in holders.items()}
    for name, folder in _first_ranks_folders(own).items():
        holders[name].logdir = folder


def _first_ranks_folders(own: Mapping[str, Any]) -> dict[str, Any]:
    """Return rank 0's folders where they differ from this rank's, and redirect paths to them."""
    own = {name: path for name, path in own.items() if isinstance(path, str | os.PathLike)}
    working_folder, first = sync_points.exchange("names its log folder", (os.getcwd(), own))[0]
    # Hydra names each rank's working folder by its own clock. Another node may not have rank 0's.
    if working_folder != os.getcwd() and os.path.isdir(working_folder):
        first = {name: _seen_from(working_folder, path) for name, path in first.items()}
    moved = {name: path for name, path in first.items() if own.get(name, path) != path}
    for name, folder in moved.items():
        ranks.alias_folder(own[name], folder)
    return moved


def _seen_from(working_folder: str, path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    if not isinstance(path, str):
        return Path(working_folder, path)
    return os.path.join(working_folder, path) if path and "://" not in path else path
