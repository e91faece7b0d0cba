"""A runner's model, optimizer and scheduler, each of which may be a dict of several."""

from collections.abc import Mapping
from typing import Any

from lightning.fabric.utilities.types import Optimizable
from torch import nn

from bridge.runtime.data_parallel import unwrapped


def as_one_module(model: Any) -> nn.Module | None:
    model = unwrapped(model)
    if not isinstance(model, Mapping):
        return model if isinstance(model, nn.Module) else None
    models = nn.ModuleDict()
    for key, member in model.items():
        name = str(key).replace(".", "_")
        while not name or hasattr(models, name):
            name += "_"
        if isinstance(member, nn.Module):
            models[name] = member
    return models


def members_of(component: Any) -> list[Any]:
    """A runner's optimizer, scheduler or criterion is one, a dict of them, or None."""
    members = component.values() if isinstance(component, Mapping) else [component]
    return [member for member in members if member is not None]


def optimizers_in(component: Any) -> list[Any]:
    """The distinct optimizers in a runner's `optimizer`."""
    return list(
        {id(member): member for member in members_of(component) if _is_optimizer(member)}.values()
    )


def _is_optimizer(candidate: Any) -> bool:
    # Not `isinstance`, which since Python 3.12 misses attributes that a wrapper forwards.
    members = (*Optimizable.__annotations__, "step", "state_dict")
    return all(hasattr(candidate, name) for name in members)
