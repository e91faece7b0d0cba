"""The public functions. Importing them does not import torch."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bridge.compat import hook, releases
from bridge.errors import UsageError
from bridge.runtime import options  # noqa: F401  notes the working folder before a script moves
from bridge.runtime.distributed import random_state

if TYPE_CHECKING:
    from lightning.pytorch import LightningModule


def install(release: str) -> None:
    """From here on, `import catalyst` gives bridge's stand-in for a release, such as "22.04"."""
    hook.install(releases.find(release))
    random_state.enter_script()


def fit(
    *arguments: str | os.PathLike[str],
    catalyst: str | None = None,
    trainer: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Any:
    """`python -m bridge fit` from Python. Returns the runner.

    Args:
        arguments: Config files, and any other words of the command, such as overrides.
        catalyst: The release; without it, it is detected.
        trainer: Arguments of Lightning's Trainer, which may be objects.
        flags: The command's flags as keywords: `logdir="logs"`, `num_epochs=2`, `check=True`.
            `--continue` is `continue_=True`.
    """
    from bridge.cli import fit as command

    return command.main(
        [*map(str, arguments), *command.as_words(catalyst=catalyst, **flags)], trainer
    )


def wrap(runner: Any, **train_arguments: Any) -> LightningModule:
    """A runner as a LightningModule that brings its loaders and callbacks, for your own Trainer.

    Takes the arguments of `runner.train`; without any, it wraps `runner.run()`. The Trainer's
    `max_epochs` is the number of epochs, or `num_epochs` if the Trainer sets none.
    """
    from bridge.runtime.launch import WrappedRunner, capture_stage

    method = "train" if train_arguments or not hasattr(runner, "run") else "run"
    if not hasattr(runner, method) or not hasattr(runner, "_run_event"):
        raise UsageError(f"{type(runner).__name__} is not a Catalyst runner that has `{method}`")
    stage = capture_stage(lambda: getattr(runner, method)(**train_arguments))
    has_own_epochs = method == "run" or "num_epochs" in train_arguments
    return WrappedRunner(stage, epochs_from_trainer=not has_own_epochs)
