"""Warnings about one-cycle schedules, whose steps are epochs in either mode."""

from typing import Any

from bridge.callbacks.view import RunView
from bridge.contrib.schedulers import OneCycleLRWithWarmup
from bridge.notices import notify


def warn_of_one_cycle(scheduler: Any, run: RunView, epochs_ahead: int = 0) -> None:
    if not isinstance(scheduler, OneCycleLRWithWarmup):
        return
    if epochs_ahead:
        notify(
            "as in this Catalyst, OneCycleLRWithWarmup runs an epoch ahead: it skips the first "
            f"epoch of its cycle, and ends after epoch {scheduler.num_steps - epochs_ahead}"
        )
    if not isinstance(num_epochs := getattr(run, "num_epochs", None), int | float):
        return  # a stand-in need not say
    if not epochs_ahead and scheduler.num_steps < num_epochs:
        notify(
            f"OneCycleLRWithWarmup ends its cycle after epoch {scheduler.num_steps} of "
            f"{num_epochs}, and stays at its final rate; raise `num_steps` to span the stage"
        )
    if scheduler.warmup_steps - epochs_ahead > num_epochs:
        notify(
            f"OneCycleLRWithWarmup counts its steps in epochs, so a stage of {num_epochs} ends "
            f"before the warm-up of {scheduler.warmup_steps} does"
        )
