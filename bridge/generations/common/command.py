"""The steps of `catalyst-dl run` that are the same from 19.x to 21.x."""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bridge.base.lookup import UnknownNameError
from bridge.config.calling import ComponentError
from bridge.config.config import Config, KeyPath
from bridge.config.expdir import missing_expdir
from bridge.config.overrides import parse_override, set_path
from bridge.config.preflight.watching import locate_name
from bridge.errors import ConfigError


def write_arguments(
    config: dict[str, Any], args: argparse.Namespace, overrides: Sequence[str]
) -> dict[str, Any]:
    """Apply the overrides, write every argument that is set into `args`, and return that."""
    for override in map(parse_override, overrides):
        if override.is_path:
            set_path(config, override)
        else:
            vars(args)[override.path[0]] = override.value
    config["args"] = written = dict(config.get("args") or {})
    for name, value in vars(args).items():
        if value is not None and not (name in ("logdir", "baselogdir") and value == ""):
            written[name] = value
    return written


def no_stages(config: Config, generation: int) -> ConfigError:
    problem = f"a Catalyst {generation} config needs a stage under `stages`"
    return config.error(("stages",), problem, fix="add one, or pass the file that has them too")


def find_expdir(config: Config, expdir: Any) -> Path:
    if expdir is None:
        raise config.error(
            ("args",), "no expdir is given", fix="set `args.expdir`, or pass --expdir"
        )
    beside_config = config.paths[0].parent / str(expdir)
    use_fallback = not os.path.exists(str(expdir)) and beside_config.exists()
    folder = beside_config if use_fallback else Path(str(expdir))
    if not (folder / "__init__.py").is_file():
        problem, fix = missing_expdir(expdir, folder)
        raise config.error(("args", "expdir"), problem, fix)
    return folder


@dataclass
class Progress:
    stage: Callable[[], KeyPath] = tuple
    """Gives the path of the stage that is running."""


@contextlib.contextmanager
def locating_errors(config: Config) -> Iterator[Progress]:
    """Experiments build from plain dicts, so the line of a mistake is looked up afterwards."""
    progress = Progress()
    try:
        yield progress
    except ComponentError as error:
        error.where = error.where or config.locate_component(error.component, error.argument)
        raise
    except UnknownNameError as error:
        error.where = error.where or locate_name(config, error, progress.stage())
        raise
