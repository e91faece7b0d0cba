"""The parameter groups that a config's optimizer gets."""

import re
from collections.abc import Mapping
from typing import Any

from torch import nn

from bridge.config.merging import merge_dicts


def process_model_params(
    model: nn.Module,
    layerwise_params: Mapping[str, Mapping[str, Any]] | None = None,
    no_bias_weight_decay: bool = True,
    lr_scaling: float = 1.0,
) -> list[dict[str, Any]]:
    """Return a group per tensor, even a frozen one, with the options of each matching pattern.

    Patterns match from the start of the parameter's name, and later ones win.
    """
    rules = (layerwise_params or {}).items()
    groups = []
    for name, parameter in model.named_parameters():
        group = merge_dicts({}, *(options for pattern, options in rules if re.match(pattern, name)))
        if "lr" in group:
            group["lr"] = group["lr"] * lr_scaling
        if no_bias_weight_decay and name.endswith("bias"):
            group["weight_decay"] = 0.0
        groups.append({"params": parameter, **group})
    return groups
