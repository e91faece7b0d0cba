"""An optimizer's settings. Momentum may be called `momentum`, or be the first of its `betas`."""

from collections.abc import Iterator
from typing import Any

from torch.optim import Optimizer


def defaults_of(optimizer: Optimizer) -> dict[str, Any]:
    """Return the defaults, or the first group for a wrapper that skips `Optimizer.__init__`."""
    return getattr(optimizer, "defaults", optimizer.param_groups[0])


def _momentum_of(group: dict[str, Any]) -> float | None:
    betas = group.get("betas")
    return group.get("momentum") if betas is None else betas[0]


def get_optimizer_momentum(optimizer: Optimizer) -> float | None:
    """Return the momentum of the first parameter group; None for an optimizer that has none."""
    return _momentum_of(optimizer.param_groups[0])


def get_optimizer_momentum_list(optimizer: Optimizer) -> list[float | None]:
    """Return the momentum of each parameter group."""
    return [_momentum_of(group) for group in optimizer.param_groups]


def set_optimizer_momentum(optimizer: Optimizer, value: float, index: int = 0) -> None:
    """Set the momentum of one parameter group, if the optimizer has any."""
    group = optimizer.param_groups[index]
    if group.get("betas") is not None:
        group["betas"] = (value, *group["betas"][1:])
    elif group.get("momentum") is not None:
        group["momentum"] = value


def stepped_by(optimizer: Any) -> Iterator[Any]:
    """Return the parameters in all of an optimizer's groups."""
    return (parameter for group in optimizer.param_groups for parameter in group["params"])
