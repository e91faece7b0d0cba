"""Stochastic weight averaging over checkpoint files."""

import glob
import os

from torch import Tensor

from bridge.errors import UsageError
from bridge.runtime.checkpoints.io import load_checkpoint
from bridge.utils.parameters import average_weights


def matching_checkpoints(path_mask: str, logdir: str | os.PathLike[str] | None) -> list[str]:
    if logdir is not None:
        path_mask = os.path.join(glob.escape(os.fspath(logdir)), "checkpoints", path_mask)
    paths = sorted(glob.glob(path_mask))
    if not paths:
        raise UsageError(f"no checkpoint matches {path_mask}")
    return paths


def get_averaged_weights_by_path_mask(
    path_mask: str, logdir: str | os.PathLike[str] | None = None
) -> dict[str, Tensor]:
    """The mean model of the checkpoints that match a glob, in `logdir/checkpoints` if given."""
    contents = map(load_checkpoint, matching_checkpoints(path_mask, logdir))
    return average_weights([content.get("model_state_dict", content) for content in contents])
