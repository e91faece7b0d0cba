"""How the releases from 21.03 to 21.12 differ."""

from dataclasses import dataclass
from typing import Any

from bridge.compat.quirks import numerical


@dataclass(frozen=True)
class Quirks:
    lowest_seed_rank: int = numerical(-1)
    """What a process that runs alone adds to the seed as its rank."""

    nested_targets: bool = False
    """A `_target_` inside another's arguments is built too."""

    contrib_under_nn: bool = True
    """The registry takes its layers, losses, optimizers and schedulers from `contrib.nn`."""

    per_class_metrics_always: bool = True
    """Without it they follow `CATALYST_COMPUTE_PER_CLASS_METRICS`."""


REFERENCE = "21.12"

CHANGES: dict[str, dict[str, Any]] = {
    "21.03": {},
    "21.03.1": {},
    "21.03.2": {},
    "21.04": {},
    "21.04.1": {},
    "21.04.2": {},
    "21.05": {},
    "21.06": {"nested_targets": True},
    "21.07": {},
    "21.08": {},
    "21.09": {},
    "21.10": {"lowest_seed_rank": 0},
    "21.11": {"contrib_under_nn": False, "per_class_metrics_always": False},
    "21.12": {},
}
