"""The ways in which releases train differently. `releases.py` gives each release its values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quirks:
    """Behaviour that shapes a run's numbers. The defaults are those of the last release."""

    epoch_seed_offset: int = 0
    """Added to the seed and the runner's epoch counter when a loader starts."""

    accumulation_shortfall: int = 0
    """`accumulation_steps: N` steps after this many batches fewer than N."""

    batch_scheduler_steps_on_validation: bool = False

    first_epoch_can_be_bad: bool = False
    """Early stopping compares the first score with itself instead of counting it as progress."""

    maximising_tolerates_drop: bool = False
    """When maximising, early stopping subtracts `min_delta` from the best instead of adding it."""

    check_batches: int = 3
    """Batches per loader in a `check` run."""
