"""What a config's optimizer trains, before and after it got one group per tensor."""

from typing import Any

from bridge.config.components import take_parameter_groups
from bridge.generations.v19.release import quirks
from bridge.utils.parameters import get_optimizable_params

_NO_DECAY = 1e-8


def split_off_biases(
    model: Any, weight_decay: float = 0.0, no_bias_weight_decay: bool = True
) -> list[Any]:
    """The parameters; if there is decay, as a group that has it and one of biases without."""
    if abs(weight_decay) <= _NO_DECAY or not no_bias_weight_decay:
        return list(model.parameters())
    weights: list[Any] = []
    biases: list[Any] = []
    for name, parameter in model.named_parameters():
        (biases if name.endswith("bias") else weights).append(parameter)
    return [
        {"params": weights, "weight_decay": weight_decay},
        {"params": biases, "weight_decay": 0.0},
    ]


def take_parameters(model: Any, params: dict[str, Any], batch_size: int) -> list[Any]:
    """Takes the keys that this release knew out of `params`; the optimizer refuses the others."""
    layout = quirks().parameter_groups
    if layout == "per_tensor":
        return take_parameter_groups(model, params, batch_size)
    if layout == "trainable":
        return get_optimizable_params(model)
    if scaling := params.pop("lr_linear_scaling", None):
        params["lr"] = scaling["lr"] * batch_size / scaling.get("base_batch_size", 256)
    spares_biases = layout == "by_bias" and params.pop("no_bias_weight_decay", True)
    return split_off_biases(model, params.get("weight_decay", 0.0), spares_biases)
