"""The Trainer that a stage gets when the user brings none."""

import contextlib
import inspect
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from bridge.errors import BridgeError, suggest
from bridge.runtime.console import EpochSummary, StageProgressBar
from bridge.runtime.requirements import refuse_unfit_trainer
from bridge.runtime.stage import Stage

_CALLBACKS_DO_IT = {
    "gradient_clip_val": "grad_clip_params",
    "gradient_clip_algorithm": "grad_clip_params",
    "accumulate_grad_batches": "accumulation_steps",
}
# Advice that is wrong for a runner, or is about Lightning's own use of torch.
_NOISE = (
    r"Found \d+ module\(s\) in eval mode",
    r"GPU available but not used",
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",
)


def build_trainer(stage: Stage, options: dict[str, Any]) -> Trainer:
    """A Trainer that adds nothing to what Catalyst did, then the user's `options` over that."""
    _check_names(options)
    arguments: dict[str, Any] = {
        **_placement(stage.preferred_device, options),
        "max_epochs": -1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": stage.trains or stage.is_verbose,
        "inference_mode": False,
        **options,
    }
    given = options.get("callbacks") or []
    callbacks: list[Callback] = [*(given if isinstance(given, list) else [given])]
    if not all(isinstance(callback, Callback) for callback in callbacks):
        raise BridgeError("--trainer.callbacks takes Lightning callbacks, given from Python")
    if arguments["enable_progress_bar"] and not any(isinstance(c, ProgressBar) for c in callbacks):
        callbacks.append(StageProgressBar(stage.title))
    if "enable_checkpointing" not in options and any(isinstance(c, Checkpoint) for c in callbacks):
        arguments["enable_checkpointing"] = True
    arguments["callbacks"] = [*callbacks, EpochSummary(stage)]
    try:
        trainer = Trainer(**arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise BridgeError(
            f"Lightning refuses the Trainer's arguments {options}: {error}"
        ) from error
    refuse_unfit_trainer(trainer)
    return trainer


def _check_names(options: dict[str, Any]) -> None:
    known = inspect.signature(Trainer).parameters
    for name in options:
        if name not in known:
            raise BridgeError(f"the Trainer has no argument `{name}`", fix=suggest(name, known))
        if name in _CALLBACKS_DO_IT:
            raise BridgeError(
                f"--trainer.{name} does not apply: a runner's callbacks drive the optimizer",
                fix=f"set `{_CALLBACKS_DO_IT[name]}` on its OptimizerCallback",
            )


def _placement(device: torch.device, options: dict[str, Any]) -> dict[str, Any]:
    on_one_of_several = device.index is not None and device.type != "cpu"
    devices = [device.index] if on_one_of_several and "accelerator" not in options else 1
    return {"accelerator": device.type, "devices": devices}


@contextlib.contextmanager
def quiet_lightning() -> Iterator[None]:
    """Keep Lightning's tips and start-up lines, which every stage would repeat, off the console."""
    logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    level = logger.level
    logger.setLevel(logging.WARNING)
    for message in _NOISE:
        warnings.filterwarnings("ignore", message=message)
    try:
        yield
    finally:
        logger.setLevel(level)
