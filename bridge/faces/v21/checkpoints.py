"""The checkpoint helpers of `catalyst.utils` that are 21.x's own."""

from typing import Any

from bridge.callbacks import packing


def unpack_checkpoint(
    checkpoint: Any,
    model: Any = None,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
) -> None:
    """Load the state of each component that is given, a dict of models from any release's file."""
    if model is not None:
        packing.load_weights(checkpoint, model)
    packing.unpack_checkpoint(checkpoint, None, criterion, optimizer, scheduler)
