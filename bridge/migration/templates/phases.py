"""Phases that take turns batch by batch, as a GAN's two networks do."""

from typing import Any


def next_phase(run: Any, cycle: dict[str, int | None]) -> str | None:
    """`cycle` has each phase's number of batches, or None for ever. It runs on across epochs."""
    counter = "training_turns" if run.is_train_loader else "other_turns"
    position = run.counts[counter]
    run.counts[counter] += 1
    if cycle and None not in cycle.values():
        position %= sum(max(batches or 1, 1) for batches in cycle.values())
    for phase, batches in cycle.items():
        if batches is None or (position := position - max(batches, 1)) < 0:
            return phase
    return None
