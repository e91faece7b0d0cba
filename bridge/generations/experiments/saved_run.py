"""Finding the code and the stage of a config's run again, from its logdir."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.base.lookup import pick


def saved_expdir(logdir: str | os.PathLike[str], config: Mapping[str, Any]) -> Path:
    """An expdir such as `.` was saved under its folder's name, which the config does not hold."""
    named = Path(logdir, "code", Path(config["args"]["expdir"]).name)
    packages = [entry.parent for entry in Path(logdir, "code").glob("*/__init__.py")]
    return packages[0] if len(packages) == 1 and not (named / "__init__.py").exists() else named


def stage_named(experiment: Any, stage: str | None) -> str:
    """That stage, which must exist, or else the first."""
    stages = {name: name for name in experiment.stages}
    return next(iter(stages)) if stage is None else pick(stages, stage, "stage")
