"""`load_from_previous_stage`: an optimizer that goes on from the state of the stage before."""

from collections.abc import Mapping
from typing import Any

from bridge.callbacks.packing import unpack_checkpoint
from bridge.notices import notify


def continue_optimizer(
    optimizer: Any,
    checkpoint: Any,
    key: str | None,
    options: Mapping[str, Any],
    keeps_group_options: bool = False,
) -> Any:
    """Load its state, then write this stage's `options` over those of the checkpoint."""
    options = {name: value for name, value in options.items() if name != "optimizer"}
    defaults = {**options, **getattr(optimizer, "defaults", {})}
    own_options = [
        {name: value for name, value in group.items() if _differs(name, value, defaults)}
        for group in optimizer.param_groups
    ]
    if overwritten := [name for name in options if any(name in own for own in own_options)]:
        _warn_of_group_options(" and ".join(overwritten), keeps_group_options)
    unpack_checkpoint(checkpoint, optimizer=optimizer if key is None else {key: optimizer})
    for group, own in zip(optimizer.param_groups, own_options, strict=True):
        group.update(options | own if keeps_group_options else options)
    return optimizer


def _differs(name: str, value: Any, defaults: Mapping[str, Any]) -> bool:
    return name in defaults and value != defaults[name]


def _warn_of_group_options(names: str, are_kept: bool) -> None:
    if are_kept:
        notify(
            f"after `load_from_previous_stage` each parameter group keeps its own {names}; "
            "Catalyst gave every parameter the same"
        )
    else:
        notify(
            f"as in Catalyst, `load_from_previous_stage` gives every parameter the same {names}, "
            "biases too; set `no_bias_weight_decay: true` to spare them"
        )
