"""Components to and from a checkpoint's `{kind}[_{key}]_state_dict` entries."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from bridge.errors import BridgeError, suggest
from bridge.runtime import precision
from bridge.utils.distributed import get_nn_from_ddp_module

# Named so that it goes wherever the optimizer's state goes.
_SCALER = "optimizer_scaler_state_dict"


class CheckpointMismatchError(BridgeError, KeyError, RuntimeError):
    """A checkpoint that does not fit what it is loaded into."""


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
    if optimizer is not None and (scaler := precision.running().scaler) is not None:
        states[_SCALER] = scaler.state_dict()
    return kwargs | states


def unpack_checkpoint(
    checkpoint: Mapping[str, Any],
    model: Any = None,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
) -> None:
    """Load the state of each component that is given."""
    components = {
        "model": model,
        "criterion": criterion,
        "optimizer": optimizer,
        "scheduler": scheduler,
    }
    scaler = precision.running().scaler
    if optimizer is not None and scaler is not None and _SCALER in checkpoint:
        scaler.load_state_dict(checkpoint[_SCALER])
    for name, member in _entries(components):
        if name in checkpoint:
            load_state(member, checkpoint[name], name)
        elif member.state_dict():
            fix = suggest(name, checkpoint)
            raise CheckpointMismatchError(f"the checkpoint has no `{name}`", fix=fix)


def load_state(component: Any, state: Any, name: str) -> None:
    try:
        component.load_state_dict(state)
    except (RuntimeError, ValueError) as error:
        raise CheckpointMismatchError(f"the checkpoint's `{name}` does not fit: {error}") from error


def is_bare_state_dict(checkpoint: Any) -> bool:
    if not isinstance(checkpoint, Mapping):
        raise CheckpointMismatchError(f"the file holds a {type(checkpoint).__name__}, not a dict")
    return not any(
        str(name).endswith("_state_dict") and not isinstance(value, torch.Tensor)
        for name, value in checkpoint.items()
    )


def load_weights(checkpoint: Any, model: Any) -> None:
    """Load a model or a dict of them, from any of the layouts that Catalyst wrote."""
    nested = None if is_bare_state_dict(checkpoint) else checkpoint.get("model_state_dict")
    if isinstance(model, dict) and nested is not None:
        checkpoint = {f"model_{key}_state_dict": state for key, state in nested.items()}
    elif is_bare_state_dict(checkpoint):
        checkpoint = {"model_state_dict": checkpoint}
    unpack_checkpoint(checkpoint, model=model)


def has_training_state(checkpoint: Mapping[str, Any]) -> bool:
    kinds = ("criterion_", "optimizer_", "scheduler_")
    return any(str(key).startswith(kinds) and key.endswith("state_dict") for key in checkpoint)
