"""The options that `fit` and `run` share."""

import argparse
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from bridge import releases
from bridge.compat import choosing
from bridge.compat.detection import Detection
from bridge.config.reading import parse_yaml
from bridge.config.trainer import add_option, build_option
from bridge.errors import BridgeError
from bridge.runtime.checkpoints import trust
from bridge.runtime.coordination import random_state
from bridge.settings import trainer_options

TRAINER_PREFIX = "--trainer."


class Parser(argparse.ArgumentParser):
    """Raises instead of exiting, since `bridge.fit` parses with it too."""

    def __init__(self, command: str, *, usage: str, description: str) -> None:
        self.flags: set[str] = set()
        super().__init__(prog=f"bridge {command}", usage=f"%(prog)s {usage}")
        self.description = description
        self.add_argument(
            "--catalyst",
            metavar="RELEASE",
            help="such as 20.12; by default the enabled or detected one",
        )
        self.add_argument(
            trust.FLAG,
            action=argparse.BooleanOptionalAction,
            help="load checkpoints that hold any object, which runs the code that they name",
        )
        # For the help text alone: `take_trainer_option` reads these.
        self.add_argument(
            f"{TRAINER_PREFIX}NAME",
            metavar="VALUE",
            default=argparse.SUPPRESS,
            help="an argument of Lightning's Trainer, such as --trainer.max_epochs 2",
        )

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        action = super().add_argument(*names, **options)
        self.flags.update(action.option_strings)
        return action

    def error(self, message: str) -> NoReturn:
        raise BridgeError(message, fix=f"see `{self.prog} --help`")


def install_release(spelling: str | None, detect: Callable[[], Detection]) -> releases.Release:
    """Install the release that the user named, or else the detected one."""
    if spelling is not None:
        return choosing.install_named(spelling)
    return choosing.install_detected(detect)


def take_value(word: str, following: list[str]) -> tuple[str, str]:
    """Split `--name=value`, or take the value of `--name` from the following words."""
    name, has_value, value = word.partition("=")
    if has_value:
        return name, value
    if not following or following[0].startswith("--"):
        raise BridgeError(f"{name} has no value", fix=f"write `{name} VALUE`")
    return name, following.pop(0)


def take_trainer_option(word: str, following: list[str]) -> tuple[str, Any]:
    """Read one `--trainer.NAME VALUE`. The value is YAML, as it is for LightningCLI."""
    name, text = take_value(word, following)
    # YAML would read the duration 00:01:30:00 as a number in base 60.
    is_duration = ":" in text and text.replace(":", "").isdigit()
    value = text if is_duration else parse_yaml(text, name)[0]
    return name.removeprefix(TRAINER_PREFIX).replace("-", "_"), value


def _start_or_join_ranks(options: dict[str, Any]) -> None:
    """Start or join the ranks. Without any, torch is not imported: a script may configure it."""
    random_state.enter_script()
    is_asked = bool({"devices", "num_nodes"} & options.keys())
    if not (is_asked or "RANK" in os.environ):
        return
    from bridge.runtime.coordination import processes, sync_points
    from bridge.runtime.loop.trainer import start_ranks

    if is_asked:
        start_ranks(options)
    processes.join_launched()
    if sync_points.is_connected():
        random_state.take_from_first_rank("starts the command")


@contextlib.contextmanager
def under_trainer_options(given: Iterable[tuple[str, Any]]) -> Iterator[None]:
    """Apply options, later ones winning, and start the ranks that they ask for."""
    options: dict[str, Any] = {}
    for name, value in given:
        add_option(options, name, value)
    _start_or_join_ranks(options)

    @functools.cache
    def logger() -> Any:
        return build_option("logger", options["logger"])

    def make() -> dict[str, Any]:
        return {
            key: logger() if key == "logger" else build_option(key, value)
            for key, value in options.items()
        }

    try:
        with trainer_options(make):
            yield
    except BaseException as error:
        succeeded = isinstance(error, SystemExit) and not error.code
        if not succeeded and (
            processes := sys.modules.get("bridge.runtime.coordination.processes")
        ):
            processes.stop()
        raise
