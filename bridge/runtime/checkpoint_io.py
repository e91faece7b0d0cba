"""Checkpoint files: written whole, and read without running the code that they may name."""

import copy
import os
import pickle
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch.plugins import CheckpointIO

from bridge.errors import BridgeError, StorageError
from bridge.utils.files import replacing, reporting_write_errors

# What this process wrote may hold any object of the user's, and is safe to read back.
_written_here: dict[Path, tuple[int, ...]] = {}
_left_to_first_rank: set[Path] = set()


class MissingCheckpointError(BridgeError, FileNotFoundError):
    """No file is at the path of a checkpoint."""


class WholeFileCheckpointIO(CheckpointIO):
    """Unlike Lightning's own, lets every error out and never leaves half a file."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        with replacing(path) as stream:
            try:
                torch.save(_with_builtins(checkpoint), stream)
            except RuntimeError as error:
                # torch hides a failed write behind a failure to close its archive.
                if isinstance(error.__context__, OSError):
                    raise error.__context__ from None
                raise
        _written_here[Path(path).resolve()] = _identity(path)

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: bool | None = None
    ) -> Any:
        return load_checkpoint(path)

    def remove_checkpoint(self, path: Any) -> None:
        _written_here.pop(Path(path).resolve(), None)
        with reporting_write_errors(path):
            Path(path).unlink(missing_ok=True)


def leave_to_first_rank(path: str | os.PathLike[str]) -> None:
    """In place of a save on another rank, which may read the file as its own."""
    _left_to_first_rank.add(Path(path).resolve())


def load_checkpoint(path: str | os.PathLike[str]) -> Any:
    """Read a checkpoint onto the CPU. Beside tensors and builtins it may hold NumPy values."""
    if not os.path.isfile(path):
        raise MissingCheckpointError("there is no such checkpoint", where=path)
    whole_path = Path(path).resolve()
    if whole_path in _left_to_first_rank or _written_here.get(whole_path) == _identity(path):
        return torch.load(path, map_location="cpu", weights_only=False)
    try:
        with torch.serialization.safe_globals(_numpy_globals()):
            return torch.load(path, map_location="cpu")
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise _explain(error, path) from error


def _explain(error: Exception, path: str | os.PathLike[str]) -> StorageError:
    if found := re.search(r"GLOBAL (\S+)|but got <class '(\S+)'>", str(error)):
        return StorageError(
            f"holds a `{found[1] or found[2]}`, and loading that could run code",
            where=path,
            fix="if you trust the file, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1",
        )
    reason = error.strerror if isinstance(error, PermissionError) else "it is cut short or damaged"
    return StorageError(f"cannot be read as a checkpoint: {reason}", where=path)


def _identity(path: str | os.PathLike[str]) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _numpy_globals() -> list[Any]:
    builders: list[Any] = [np.float64(0).__reduce__()[0], np.empty(0).__reduce__()[0]]
    homes = ("numpy.core.multiarray", "numpy._core.multiarray")  # before and since NumPy 2
    named = [(it, f"{home}.{it.__name__}") for it in builders for home in homes]
    return [*named, np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bhilqBHILQefdU"}]


def _with_builtins(value: Any) -> Any:
    """NumPy scalars and defaultdicts would keep a plain `torch.load` from reading the file."""
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (list, tuple):
        return type(value)(map(_with_builtins, value))
    if not isinstance(value, dict):
        return value
    # A copy keeps the `_metadata` of a state dict.
    mapping = dict(value) if isinstance(value, defaultdict) else copy.copy(value)
    for key, item in value.items():
        mapping[key] = _with_builtins(item)
    return mapping
