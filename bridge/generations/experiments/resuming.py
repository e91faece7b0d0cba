"""Loading a checkpoint into a stage, and which stages a shared `resume` belongs to."""

from collections.abc import Sequence
from typing import Any

from bridge.callbacks.packing import has_training_state, unpack_checkpoint
from bridge.callbacks.store import TRAINING_PARTS
from bridge.generations.experiments.view import State
from bridge.notices import notify


def restore(state: State, checkpoint: Any, name: Any, in_full: bool = True) -> None:
    """The weights; in full also the other components, if the checkpoint has any."""
    if in_full and state.optimizer is not None and not has_training_state(checkpoint):
        notify(f"{name} holds weights alone, so the optimizer starts afresh")
        in_full = False
    others = [getattr(state, part) for part in TRAINING_PARTS] if in_full else []
    unpack_checkpoint(checkpoint, state.model, *others)


def stages_resumed(stages: Sequence[str], saved: Any) -> list[str]:
    """The stage that wrote the checkpoint, or else all up to the first that trains."""
    if saved in stages:
        return [saved]
    training = (index for index, stage in enumerate(stages) if not stage.startswith("infer"))
    return list(stages[: next(training, len(stages)) + 1])
