"""The copy of the expdir that a config's run keeps in its logdir."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def saved_expdir(logdir: str | os.PathLike[str], config: Mapping[str, Any]) -> Path:
    """An expdir such as `.` was saved under its folder's name, which the config does not hold."""
    named = Path(logdir, "code", Path(config["args"]["expdir"]).name)
    packages = [entry.parent for entry in Path(logdir, "code").glob("*/__init__.py")]
    return packages[0] if len(packages) == 1 and not (named / "__init__.py").exists() else named
