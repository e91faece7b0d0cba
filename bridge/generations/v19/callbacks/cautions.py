"""Warnings about formulas that 19.x and 20.x share, and that do not do what their names say."""

from collections.abc import Mapping
from typing import Any

from bridge.contrib.schedulers import OneCycleLRWithWarmup
from bridge.notices import notify


def warn_of_accumulation(steps: int, shortfall: int) -> None:
    if steps > 1 and shortfall:
        notify(
            f"`accumulation_steps: {steps}` steps after every {steps - shortfall} batches, "
            "as this Catalyst did"
        )


def warn_of_one_cycle(scheduler: Any, mode: Any, num_epochs: float, ahead: int = 0) -> None:
    """Its steps are epochs in either mode."""
    if not isinstance(scheduler, OneCycleLRWithWarmup):
        return
    ahead = ahead if mode == "batch" else 0
    if ahead:
        notify(
            "as in this Catalyst, OneCycleLRWithWarmup runs an epoch ahead: it skips the first "
            f"epoch of its cycle, and ends after epoch {scheduler.num_steps - ahead}"
        )
    elif scheduler.num_steps < num_epochs:
        notify(
            f"OneCycleLRWithWarmup ends its cycle after epoch {scheduler.num_steps} of "
            f"{num_epochs}, and stays at its final rate; raise `num_steps` to span the stage"
        )
    if scheduler.warmup_steps - ahead > num_epochs:
        notify(
            f"OneCycleLRWithWarmup counts its steps in epochs, so a stage of {num_epochs} ends "
            f"before the warm-up of {scheduler.warmup_steps} does"
        )


def warn_of_bad_first_epoch(patience: int) -> None:
    notify(
        "as in this Catalyst, early stopping counts the first epoch as one without progress, "
        f"so `patience={patience}` has ended the stage an epoch sooner than it says"
    )


def warn_of_flattened_groups(optimizer: Any, options: Mapping[str, Any]) -> None:
    """Called before a continued optimizer's groups are overwritten with `options`."""
    groups = optimizer.param_groups
    if lost := [k for k, it in options.items() if any(own.get(k, it) != it for own in groups)]:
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
