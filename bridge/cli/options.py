"""The options that `fit` and `run` share."""

import argparse
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import yaml

from bridge.compat import hook, releases
from bridge.compat.detection import Detection
from bridge.errors import BridgeError

TRAINER_PREFIX = "--trainer."


class Parser(argparse.ArgumentParser):
    """Raises instead of exiting, since `bridge.fit` parses with it too."""

    def __init__(self, command: str, *, usage: str, description: str) -> None:
        self.flags: set[str] = set()
        super().__init__(prog=f"bridge {command}", usage=f"%(prog)s {usage}")
        self.description = description
        self.add_argument(
            "--catalyst", metavar="RELEASE", help="such as 20.12; by default it is detected"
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
    """Stand in for the release that the user named, or else for the one detected."""
    if spelling is not None:
        release = releases.find(spelling)
    else:
        detection = detect()
        print(f"bridge: {detection}", file=sys.stderr, flush=True)
        release = detection.release
    hook.install(release)
    return release


def take_value(word: str, following: list[str]) -> tuple[str, str]:
    """Split `--name=value`, or take the value of `--name` from the following words."""
    name, has_value, value = word.partition("=")
    if has_value:
        return name, value
    if not following or following[0].startswith("--"):
        raise BridgeError(f"{name} has no value", fix=f"write `{name} VALUE`")
    return name, following.pop(0)


def take_trainer_option(word: str, following: list[str]) -> dict[str, Any]:
    """Read one `--trainer.NAME VALUE`. The value is YAML, as it is for LightningCLI."""
    name, text = take_value(word, following)
    try:
        # YAML would read the duration 00:01:30:00 as a number in base 60.
        value = text if text.replace(":", "").isdigit() and ":" in text else yaml.safe_load(text)
    except yaml.YAMLError:
        raise BridgeError(f"the value of {name} is not valid YAML: {text}") from None
    return {name.removeprefix(TRAINER_PREFIX).replace("-", "_"): value}
