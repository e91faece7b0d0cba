"""Checkpoint files: written whole, and read without running the code that they may name."""

import contextlib
import copy
import os
import pickle
import re
import time
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch.plugins import CheckpointIO

from bridge.base.files import (
    before_change,
    remove_leftovers,
    replacing_all,
    reporting_write_errors,
    sync_folder,
)
from bridge.base.ranks import on_first_rank
from bridge.errors import BridgeError, StorageError, suggest
from bridge.runtime.checkpoints import trust
from bridge.runtime.checkpoints.allowlist import load_plain
from bridge.settings import run_settings

_LEGACY_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")  # until torch 1.6
_STARTED = time.time()

# What this process wrote may hold any object of the user's, and is safe to read back.
_written_here: dict[Path, tuple[int, ...]] = {}
_left_to_first_rank: set[Path] = set()


class MissingCheckpointError(BridgeError, FileNotFoundError):
    """No file is at the path of a checkpoint."""


class WholeFileCheckpointIO(CheckpointIO):
    """Unlike Lightning's own, lets every error out and never leaves half a file."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        self.save_copies(checkpoint, [path])

    def save_copies(self, checkpoint: Any, paths: Sequence[Any]) -> None:
        """In one folder. The tensors are read and serialized once."""
        remove_leftovers(folder := Path(paths[0]).parent)
        with replacing_all(paths) as stream:
            torch.save(_with_builtins(checkpoint), stream)
        sync_folder(folder)  # the new names are on disk before an older one is pruned
        _written_here.update({Path(path).resolve(): _identity(path) for path in paths})

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: bool | None = None
    ) -> Any:
        return load_checkpoint(path)

    def remove_checkpoint(self, path: Any) -> None:
        _written_here.pop(Path(path).resolve(), None)
        before_change(path)
        with reporting_write_errors(path):
            Path(path).unlink(missing_ok=True)


def leave_to_first_rank(path: str | os.PathLike[str]) -> None:
    """In place of a save on another rank, which may read the file as its own."""
    _left_to_first_rank.add(Path(path).resolve())


def load_checkpoint(path: str | os.PathLike[str]) -> Any:
    """Read a checkpoint onto the CPU. Only a trusted one may hold more than plain values."""
    path = on_first_rank(path)
    if run_settings.continuation is not None:
        path = run_settings.continuation.file_to_load(path)
    if os.path.isdir(path):
        files = [file.name for file in Path(path).glob("*.pth")]
        fix = f"name a file in it: {suggest('', files)}"
        raise MissingCheckpointError("is a folder, not a checkpoint", where=path, fix=fix)
    if not os.path.isfile(path):
        raise MissingCheckpointError("there is no such checkpoint", where=path)
    try:
        return load_plain(path)
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle fails in any way
        needs = _why_unsafe(error, path)
        if needs is None:
            raise _unreadable(error, path) from error
        if not (trust.checkpoints_are_trusted() or _is_from_this_run(path)):
            raise StorageError(
                f"{needs}, and loading that could run code",
                where=path,
                fix=f"if you trust the file, pass {trust.FLAG} (from Python, set the "
                f"environment variable {trust.VARIABLE}=1)",
            ) from None
    return _unpickle(path)


def _unpickle(path: str | os.PathLike[str]) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=False)
    except (ImportError, AttributeError) as error:
        problem = f"holds an object whose code is not here: {error}"
        raise StorageError(problem, where=path, fix="make its module importable") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise _unreadable(error, path) from error


def _why_unsafe(error: Exception, path: str | os.PathLike[str]) -> str | None:
    text = str(error)
    if isinstance(error, OSError) or not _starts_as_a_checkpoint(path):
        return None
    if found := re.search(r"GLOBAL (\S+)|but got <class '(\S+)'>", text):
        return f"holds a `{found[1] or found[2]}`"
    if "TorchScript" in text:
        return "holds a TorchScript program"
    if re.search(r"Unsupported operand (149|66|67)\b", text):  # a frame, or bytes
        return "was saved with a later pickle protocol than torch's own"
    return None


def _starts_as_a_checkpoint(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        start = file.read(32)
    return start.startswith(b"PK") or _LEGACY_MAGIC in start


def _unreadable(error: Exception, path: str | os.PathLike[str]) -> StorageError:
    if isinstance(error, PermissionError):
        return StorageError(f"cannot be read: {error.strerror}", where=path)
    size = os.path.getsize(path)
    if size == 0:
        reason = "it is empty"
    elif not _starts_as_a_checkpoint(path) or _is_another_archive(path):
        reason = "it was not written by `torch.save`"
    else:
        reason = f"it is cut short (truncated at {size} bytes) or damaged"
    fix = "copy it again, or use another checkpoint"
    return StorageError(f"cannot be read as a checkpoint: {reason}", where=path, fix=fix)


def _is_another_archive(path: str | os.PathLike[str]) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return not any(name.endswith("/data.pkl") for name in archive.namelist())
    return False


def _is_from_this_run(path: str | os.PathLike[str]) -> bool:
    whole_path = Path(path).resolve()
    if whole_path in _left_to_first_rank:
        return os.stat(path).st_mtime >= _STARTED  # not an older file under that name
    return _written_here.get(whole_path) == _identity(path)


def _identity(path: str | os.PathLike[str]) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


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
