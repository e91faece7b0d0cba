"""How the releases from 19.06.3 to 20.02.4 differ. They all have 19.x's metric manager."""

from dataclasses import dataclass
from typing import Any

from bridge.compat.quirks import numerical


@dataclass(frozen=True)
class Quirks:
    epoch_seed_offset: int = numerical(1)
    """Added to the seed and the runner's epoch counter when a loader starts."""

    accumulation_shortfall: int = numerical(1)
    """`accumulation_steps: N` steps after this many batches fewer than N."""

    batch_scheduler_steps_on_validation: bool = numerical(True)

    first_epoch_can_be_bad: bool = numerical(True)
    """Early stopping compares the first score with itself instead of counting it as progress."""

    maximising_tolerates_drop: bool = numerical(True)
    """When maximising, early stopping subtracts `min_delta` from the best instead of adding it."""

    check_batches: int = 4
    """Batches per loader in a `check` run."""


REFERENCE = "19.11.1"

CHANGES: dict[str, dict[str, Any]] = {
    "19.06.3": {},
    "19.06.4": {},
    "19.06.5": {},
    "19.07": {},
    "19.07.1": {},
    "19.07.2": {},
    "19.07.3": {},
    "19.07.4": {},
    "19.08": {},
    "19.08.1": {},
    "19.08.3": {},
    "19.08.4": {},
    "19.08.5": {},
    "19.08.6": {},
    "19.08.7": {},
    "19.08.8": {},
    "19.09": {},
    "19.09.1": {},
    "19.09.2": {},
    "19.09.3": {},
    "19.09.4": {},
    "19.09.5": {},
    "19.10": {},
    "19.10.1": {},
    "19.10.2": {},
    "19.11": {},
    "19.11.1": {},
    "19.11.2": {},
    "19.11.3": {},
    "19.11.4": {},
    "19.11.5": {},
    "19.11.6": {},
    "19.12": {},
    "19.12.1": {},
    "19.12.2": {},
    "19.12.3": {},
    "20.01": {},
    "20.01.1": {},
    "20.01.3": {},
    "20.02": {},
    "20.02.1": {},
    "20.02.2": {},
    "20.02.3": {},
    "20.02.4": {},
}
