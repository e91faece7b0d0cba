"""A config's optimizers: their description, and the parameter groups that are built from it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from torch.optim import Optimizer

from bridge.base.lookup import pick
from bridge.config.components import take_parameter_groups
from bridge.config.loaders import gpu_factor
from bridge.descriptions.components import GroupLayout, OptimizerSetup, ParameterGrouping
from bridge.utils.parameters import get_optimizable_params

_NO_DECAY = 1e-8
_setups: WeakKeyDictionary[Optimizer, OptimizerSetup] = WeakKeyDictionary()


class ParameterGroups(list[Any]):
    """Keeps its description on the way through the hooks that users override."""

    def __init__(self, groups: Iterable[Any], grouping: ParameterGrouping) -> None:
        super().__init__(groups)
        self.grouping = grouping


def total_batch_size(data_params: Mapping[str, Any]) -> int:
    """The batch size that `lr_linear_scaling` goes by."""
    return data_params.get("batch_size", 1) * gpu_factor(data_params.get("per_gpu_scaling", False))


def take_grouping(
    params: dict[str, Any], data_params: Mapping[str, Any], layout: GroupLayout = "per_tensor"
) -> ParameterGrouping:
    """Takes the keys that the layout knows out of an optimizer's `params`, and scales its `lr`."""
    if layout == "trainable":
        return ParameterGrouping(layout=layout, decays_biases=True)
    factor = 1.0
    if scaling := params.pop("lr_linear_scaling", None):
        factor = total_batch_size(data_params) / scaling.get("base_batch_size", 256)
        params["lr"] = pick(scaling, "lr", "`lr_linear_scaling` key") * factor
    if layout == "all":
        return ParameterGrouping(layout=layout, decays_biases=True)
    is_explicit = bool(params.get("layerwise_params") or params.get("no_bias_weight_decay"))
    spares_biases = params.pop("no_bias_weight_decay", True)
    if layout == "by_bias":
        grouping = _by_bias(params.get("weight_decay", 0.0), spares_biases)
        return replace(grouping, is_explicit=is_explicit)
    layerwise = _scaled(params.pop("layerwise_params", None), factor)
    models = _as_keys(params.pop("_model", None))
    return ParameterGrouping(
        models=models, layerwise=layerwise, decays_biases=not spares_biases, is_explicit=is_explicit
    )


def _by_bias(weight_decay: float, spares_biases: bool) -> ParameterGrouping:
    if abs(weight_decay) <= _NO_DECAY or not spares_biases:
        return ParameterGrouping(layout="all", decays_biases=True)
    return ParameterGrouping(layout="by_bias", weight_decay=weight_decay)


def _scaled(layerwise: Mapping[str, Any] | None, factor: float) -> dict[str, dict[str, Any]]:
    rules = {pattern: dict(options or {}) for pattern, options in (layerwise or {}).items()}
    for options in rules.values():
        if "lr" in options:
            options["lr"] = options["lr"] * factor
    return rules


def _as_keys(keys: Any) -> tuple[str, ...] | None:
    return None if keys is None else (keys,) if isinstance(keys, str) else tuple(keys)


def build_groups(model: Any, grouping: ParameterGrouping) -> ParameterGroups:
    if grouping.layout == "trainable":
        return ParameterGroups(get_optimizable_params(model), grouping)
    if grouping.layout == "all":
        return ParameterGroups(model.parameters(), grouping)
    if grouping.layout == "by_bias":
        weights: list[Any] = []
        biases: list[Any] = []
        for name, parameter in model.named_parameters():
            (biases if name.endswith("bias") else weights).append(parameter)
        decayed = {"params": weights, "weight_decay": grouping.weight_decay}
        return ParameterGroups([decayed, {"params": biases, "weight_decay": 0.0}], grouping)
    rules = {
        "layerwise_params": grouping.layerwise,
        "no_bias_weight_decay": not grouping.decays_biases,
        "_model": grouping.models,
    }
    return ParameterGroups(take_parameter_groups(model, rules, batch_size=1), grouping)


def note_setup(optimizer: Any, setup: OptimizerSetup) -> Any:
    """Remember what a built optimizer was made from. It gets no attribute, which would be saved."""
    if isinstance(optimizer, Optimizer):
        _setups[optimizer] = setup
    return optimizer


def setups_of(optimizer: Any) -> dict[str | None, OptimizerSetup | None]:
    """Of one optimizer, a dict of them, or none."""
    members = optimizer if isinstance(optimizer, Mapping) else {None: optimizer}
    return {
        key: _setups.get(member) if isinstance(member, Optimizer) else None
        for key, member in members.items()
        if member is not None
    }


# Catalyst's own functions


def split_off_biases(
    model: Any, weight_decay: float = 0.0, no_bias_weight_decay: bool = True
) -> list[Any]:
    """The parameters; if there is decay, as a group that has it and one of biases without."""
    return list(build_groups(model, _by_bias(weight_decay, no_bias_weight_decay)))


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
    grouping = ParameterGrouping(
        models=_as_keys(models_keys),
        layerwise=_scaled(layerwise_params, lr_scaling),
        decays_biases=not no_bias_weight_decay,
    )
    return list(build_groups(models, grouping))
