"""Components to and from a checkpoint's `{kind}[_{key}]_state_dict` entries."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from bridge.base.distributed import get_nn_from_ddp_module
from bridge.callbacks.state_loading import CheckpointMismatchError, load_state, require_mapping
from bridge.errors import suggest
from bridge.settings import run_settings

# Named so that it goes wherever the optimizer's state goes.
_SCALER = "optimizer_scaler_state_dict"
_WEIGHTS = "model_state_dict"


def _entries(components: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each component that has a state; a criterion may be a plain function."""
    for kind, component in components.items():
        members = component if isinstance(component, dict) else {None: component}
        for key, member in members.items():
            if hasattr(member, "state_dict"):
                yield (
                    f"{kind}{'' if key is None else f'_{key}'}_state_dict",
                    get_nn_from_ddp_module(member),
                )


def pack_checkpoint(
    model: Any = None,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """The state of each component, beside the other keyword arguments."""
    components = {
        "model": model,
        "criterion": criterion,
        "optimizer": optimizer,
        "scheduler": scheduler,
    }
    states = {name: member.state_dict() for name, member in _entries(components)}
    if optimizer is not None and (scaler := run_settings.scaler) is not None:
        states[_SCALER] = scaler.state_dict()
    return kwargs | states


def unpack_checkpoint(
    checkpoint: Mapping[str, Any],
    model: Any = None,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
) -> None:
    """Load the state of each component that is given, from any release's layout."""
    require_mapping(checkpoint)
    if model is not None:
        load_weights(checkpoint, model)
    scaler = run_settings.scaler
    if optimizer is not None and scaler is not None and _SCALER in checkpoint:
        scaler.load_state_dict(checkpoint[_SCALER])
    _load_each(checkpoint, criterion=criterion, optimizer=optimizer, scheduler=scheduler)


def _load_each(checkpoint: Mapping[str, Any], **components: Any) -> None:
    for name, member in _entries(components):
        if name in checkpoint:
            load_state(member, checkpoint[name], name)
        elif member.state_dict():
            fix = suggest(name, checkpoint)
            raise CheckpointMismatchError(f"the checkpoint has no `{name}`", fix=fix)


def is_bare_state_dict(checkpoint: Any) -> bool:
    return not any(
        str(name).endswith("_state_dict") and not isinstance(value, torch.Tensor)
        for name, value in require_mapping(checkpoint).items()
    )


def load_weights(checkpoint: Any, model: Any) -> None:
    """Load a model or a dict of them, from any of the layouts that Catalyst wrote."""
    if is_bare_state_dict(checkpoint):
        checkpoint = {_WEIGHTS: checkpoint}
    model = get_nn_from_ddp_module(model)
    if isinstance(model, dict | nn.ModuleDict):
        weights = require_mapping(checkpoint.get(_WEIGHTS, {}), f"`{_WEIGHTS}`")
        if weights and not all(isinstance(value, Mapping) for value in weights.values()):
            if isinstance(model, dict):  # they were saved as one ModuleDict
                members = {key: get_nn_from_ddp_module(member) for key, member in model.items()}
                model = nn.ModuleDict(members)
        elif weights or _WEIGHTS not in checkpoint:
            nested = {f"model_{key}_state_dict": state for key, state in weights.items()}
            checkpoint, model = nested or checkpoint, dict(model.items())
    _load_each(checkpoint, model=model)


def has_training_state(checkpoint: Mapping[str, Any]) -> bool:
    kinds = ("criterion_", "optimizer_", "scheduler_")
    names = map(str, require_mapping(checkpoint))
    return any(name.startswith(kinds) and name.endswith("state_dict") for name in names)
