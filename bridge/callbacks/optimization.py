"""Accumulation, clipping, decoupled weight decay and the step."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import nn
from torch.optim import Optimizer

from bridge.base.numbers import numeric_items
from bridge.errors import UsageError
from bridge.runtime.stepping import will_step
from bridge.utils.optimizers import get_optimizer_momentum

Clip = Callable[[Iterable[nn.Parameter]], Any]


def step_is_due(batches_counted: int, accumulation_steps: int, shortfall: int = 0) -> bool:
    return (batches_counted + shortfall) % accumulation_steps == 0


def bind_clip(function: Any, arguments: Mapping[str, Any] | None) -> Clip | None:
    if function is None and arguments:
        raise UsageError(
            "`grad_clip_params` is given without `grad_clip_fn`",
            fix="add grad_clip_fn=torch.nn.utils.clip_grad_norm_",
        )
    return functools.partial(function, **arguments) if arguments else function


def parameters_of(model: Any) -> list[nn.Parameter]:
    """The parameters of a model, or of every model of a dict; shared ones count once."""
    models = model.values() if isinstance(model, dict) else [model]
    return list(dict.fromkeys(parameter for each in models for parameter in each.parameters()))


def take_weight_decay(optimizer: Optimizer) -> list[float]:
    """Switch off the optimizer's own decay, and return each group's."""
    decays = [group.get("weight_decay") or 0.0 for group in optimizer.param_groups]
    put_weight_decay(optimizer, [0.0] * len(decays))
    return decays


def put_weight_decay(optimizer: Optimizer, decays: Iterable[float]) -> None:
    for group, decay in zip(optimizer.param_groups, decays, strict=False):
        if _has_rate(group):
            group["weight_decay"] = decay


def _has_rate(group: Mapping[str, Any]) -> bool:
    """Without one, the decay stays with the optimizer."""
    return group.get("lr") is not None


def decay_and_clip(optimizer: Optimizer, decays: Iterable[float], clip: Clip | None) -> None:
    """Each parameter group by itself, before a step."""
    is_skipped = not will_step(optimizer)
    for group, decay in zip(optimizer.param_groups, decays, strict=False):
        for parameter in (
            group["params"] if decay > 0 and _has_rate(group) and not is_skipped else ()
        ):
            # Not in place: a `state_dict()` that a user kept as a snapshot stayed as it was.
            parameter.data = parameter.data.add(parameter.data, alpha=float(-decay * group["lr"]))
        if clip is not None:
            clip(group["params"])


def rates_of(optimizer: Optimizer, key: str | None = None, separator: str = "/") -> dict[str, Any]:
    """`lr` and `momentum` of the first group, where it has them, as metrics."""
    suffix = "" if key is None else f"{separator}{key}"
    rate, momentum = optimizer.param_groups[0].get("lr"), get_optimizer_momentum(optimizer)
    if type(rate) is float and type(momentum) in (float, int):
        return {f"lr{suffix}": rate, f"momentum{suffix}": float(momentum)}  # type: ignore[arg-type]
    # As floats, since a scheduler changes a tensor in place.
    return numeric_items({f"lr{suffix}": rate, f"momentum{suffix}": momentum})
