"""The public functions. Importing them does not import torch."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bridge.compat import choosing
from bridge.compat.detection import AmbiguousReleaseError, detect_scripts
from bridge.runtime.coordination import random_state

if TYPE_CHECKING:
    from lightning.pytorch import LightningModule


def install(release: str | None = None) -> None:
    """From here on, `import catalyst` gives bridge's stand-in for a release, such as "22.04".

    Without one, it is the enabled one or is detected from the calling file and the script, as by
    `bridge run`.
    """
    if release is not None:
        choosing.install_named(release)
    elif choosing.named() is None:
        _report_refusals_as_the_commands_do()
        scopes = vars(sys.modules["__main__"]), inspect.stack(0)[1].frame.f_globals
        files = [Path(scope["__file__"]) for scope in scopes if "__file__" in scope]
        choosing.install_detected(lambda: detect_scripts(files[::-1]))
    random_state.enter_script()


def _report_refusals_as_the_commands_do() -> None:
    earlier = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, AmbiguousReleaseError):
            print(f"bridge: error: {error}", file=sys.stderr)
            sys.exit(error.exit_status)
        earlier(kind, error, traceback)

    sys.excepthook = report


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext bridge` calls."""
    from bridge.cli import notebook

    notebook.serve_kernel(shell)


def fit(
    *arguments: str | os.PathLike[str],
    catalyst: str | None = None,
    trainer: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Any:
    """`python -m bridge fit` from Python. Returns the runner.

    Args:
        arguments: Config files, and any other words of the command, such as overrides.
        catalyst: The release; without it, the installed one if that fits, or the detected one.
        trainer: Arguments of Lightning's Trainer, which may be objects.
        flags: The command's flags as keywords: `logdir="logs"`, `num_epochs=2`, `check=True`.
            `--continue` is `continue_=True`.
    """
    from bridge.cli import fit as command

    words = [*map(str, arguments), *command.as_words(catalyst=catalyst, **flags)]
    with choosing.naming_for_one_project():
        return command.main(words, trainer)


def wrap(runner: Any, **train_arguments: Any) -> LightningModule:
    """A runner as a LightningModule with its callbacks, for your own Trainer.

    Takes the arguments of `runner.train`; without any, it wraps `runner.run()`. Without
    `loaders`, it trains on what the Trainer is given. The Trainer's `max_epochs`
    is the number of epochs, or `num_epochs` if the Trainer sets none.
    """
    from bridge.runtime.loop.wrapped import WrappedRunner

    return WrappedRunner(runner, **train_arguments)
