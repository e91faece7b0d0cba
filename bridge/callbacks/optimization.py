"""Accumulation, clipping, decoupled weight decay and the step."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from torch import nn
from torch.nn.utils import clip_grad_norm_, get_total_norm
from torch.optim import Optimizer

from bridge.base.numbers import numeric_items
from bridge.descriptions import optimization as descriptions
from bridge.errors import UsageError
from bridge.notices import notify
from bridge.runtime.stepping import before_next_step
from bridge.utils.optimizers import get_optimizer_momentum

Clip = Callable[[Iterable[nn.Parameter]], Any]


_CLIP_BY_LIMIT = {"max_norm": "clip_grad_norm_", "clip_value": "clip_grad_value_"}


def with_clip_function(params: Mapping[str, Any] | None) -> dict[str, Any]:
    """Without `func`, the limit's name tells it. `func: null` switches a shared clip off."""
    if not params or "func" in params:
        return dict(params or {})
    functions = [name for limit, name in _CLIP_BY_LIMIT.items() if limit in params]
    if len(functions) != 1:
        fix = "add `func: clip_grad_norm_` or `func: clip_grad_value_`"
        raise UsageError("`grad_clip_params` names no `func`", fix=fix)
    notify(f"`grad_clip_params` names no `func`, so {functions[0]} clips; Catalyst did not clip")
    return {"func": functions[0], **params}


def bind_clip(function: Any, arguments: Mapping[str, Any] | None) -> Clip | None:
    if function is None and arguments:
        raise UsageError(
            "`grad_clip_params` is given without `grad_clip_fn`",
            fix="add grad_clip_fn=torch.nn.utils.clip_grad_norm_",
        )
    return functools.partial(function, **arguments) if arguments else function


def describe_clip(
    clip: Clip | None,
    covers: Literal["each_group", "optimizer", "model"],
    each_backward: bool = False,
) -> descriptions.Clip | None:
    if clip is None:
        return None
    arguments = {}
    if isinstance(clip, functools.partial) and not clip.args:
        arguments, clip = dict(clip.keywords), clip.func
    return descriptions.Clip(
        function=clip, arguments=arguments, covers=covers, each_backward=each_backward
    )


def clip_and_measure(clip: Clip | None, parameters: list[Any]) -> Any:
    """The norm that the clip returns. Clipping by value returns none, so it is measured first."""
    if clip is not None and getattr(clip, "func", clip) is clip_grad_norm_:
        return clip(parameters)
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    measured = get_total_norm(gradients)
    returned = None if clip is None else clip(parameters)
    return measured if returned is None else returned


def parameters_of(model: Any) -> list[nn.Parameter]:
    """The parameters of a model, or of every model of a dict; shared ones count once."""
    models = model.values() if isinstance(model, dict) else [model]
    return list(dict.fromkeys(parameter for member in models for parameter in member.parameters()))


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
    decays = list(decays)
    if any(decays):
        before_next_step(optimizer, lambda: _shrink_weights(optimizer, decays))
    if clip is not None:
        for group in optimizer.param_groups[: len(decays)]:
            clip(group["params"])


def _shrink_weights(optimizer: Optimizer, decays: list[float]) -> None:
    for group, decay in zip(optimizer.param_groups, decays, strict=False):
        if decay > 0 and _has_rate(group):
            factor = float(-decay * group["lr"])
            for parameter in group["params"]:
                # Not in place: a `state_dict()` that a user kept as a snapshot stayed as it was.
                parameter.data = parameter.data.add(parameter.data, alpha=factor)


def rates_of(optimizer: Optimizer, key: str | None = None, separator: str = "/") -> dict[str, Any]:
    """`lr` and `momentum` of the first group, where it has them, as metrics."""
    suffix = "" if key is None else f"{separator}{key}"
    rate, momentum = optimizer.param_groups[0].get("lr"), get_optimizer_momentum(optimizer)
    if type(rate) is float and type(momentum) in (float, int):
        return {f"lr{suffix}": rate, f"momentum{suffix}": float(momentum)}  # type: ignore[arg-type]
    # As floats, since a scheduler changes a tensor in place.
    return numeric_items({f"lr{suffix}": rate, f"momentum{suffix}": momentum})
