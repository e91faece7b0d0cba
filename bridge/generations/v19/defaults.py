"""The callbacks that a 19.x experiment adds unasked."""

from collections.abc import Iterable, Mapping
from typing import Any

from bridge.generations.v19.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v19.callbacks.criterion import CriterionCallback
from bridge.generations.v19.callbacks.logging import (
    ConsoleLogger,
    RaiseExceptionCallback,
    TensorboardLogger,
    VerboseLogger,
)
from bridge.generations.v19.callbacks.optimizer import OptimizerCallback
from bridge.generations.v19.callbacks.phases import PhaseWrapperCallback
from bridge.generations.v19.callbacks.scheduler import SchedulerCallback
from bridge.generations.v19.release import served

TRAINING_CALLBACKS: dict[str, type] = {
    "_criterion": CriterionCallback,
    "_optimizer": OptimizerCallback,
    "_scheduler": SchedulerCallback,
    "_saver": CheckpointCallback,
}


def members(callbacks: Any) -> Iterable[Any]:
    """Those of a dict or a list."""
    return callbacks.values() if isinstance(callbacks, (dict, Mapping)) else callbacks or ()


def add_defaults(callbacks: Any, defaults: Mapping[str, type], *, unwrap: bool = False) -> None:
    """Append each default of whose class there is no instance; `unwrap` looks inside phases."""
    present = [
        callback.callback if unwrap and isinstance(callback, PhaseWrapperCallback) else callback
        for callback in members(callbacks)
    ]
    for name, kind in defaults.items():
        if not any(isinstance(callback, kind) for callback in present):
            default = served(f"dl.callbacks.{kind.__name__}")()  # its defaults vary by release
            if isinstance(callbacks, list):
                callbacks.append(default)
            else:
                callbacks[name] = default


def default_loggers(stage: str, verbose: bool) -> dict[str, type]:
    shown: dict[str, type] = {"verbose": VerboseLogger} if verbose else {}
    written = {"console": ConsoleLogger, "tensorboard": TensorboardLogger}
    return (
        shown
        | ({} if stage.startswith("infer") else written)
        | {"exception": RaiseExceptionCallback}
    )
