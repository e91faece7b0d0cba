"""Warnings about settings of a config that do not do what their names say."""

from collections.abc import Mapping
from typing import Any

from bridge.notices import notify


def warn_of_flattened_groups(optimizer: Any, options: Mapping[str, Any]) -> None:
    """Called before a continued optimizer's groups are overwritten with `options`."""
    groups = optimizer.param_groups
    lost = [
        name
        for name, value in options.items()
        if any(group.get(name, value) != value for group in groups)
    ]
    if lost:
        notify(
            f"as in Catalyst, `load_from_previous_stage` gives every parameter the same "
            f"{' and '.join(lost)}, whatever `layerwise_params` and `no_bias_weight_decay` say"
        )


def warn_of_carried_batch_size(names: Any, own: Mapping[str, Any], batch_size: int) -> None:
    size = batch_size
    for name in names:
        if "batch_size" in (own.get(name) or {}):
            size = own[name]["batch_size"]
        elif size != batch_size:
            notify(
                f"as in this Catalyst, `{name}` has the batch size of the loader before it, "
                f"{size}, not {batch_size}; give it its own in `loaders_params`"
            )
