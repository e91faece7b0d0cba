"""Keeps a command from writing over its own input."""

import os
from collections.abc import Iterable

from bridge.errors import UsageError

_StrPath = str | os.PathLike[str]


def _identity(path: _StrPath) -> object:
    """The same for all names of one file, links included."""
    if not os.path.exists(path):
        return os.path.realpath(path)
    status = os.stat(path)
    return status.st_dev, status.st_ino


def refuse_overwriting(inputs: Iterable[_StrPath | None], outputs: Iterable[_StrPath]) -> None:
    """Call before anything is written."""
    read, written = {_identity(path) for path in inputs if path is not None}, set()
    for path in outputs:
        identity = _identity(path)
        if identity in read or identity in written:
            role = "an input" if identity in read else "another output"
            fix = "write to another place"
            raise UsageError(f"this output is also {role} of the command", where=path, fix=fix)
        written.add(identity)
