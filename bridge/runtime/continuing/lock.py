"""One run at a time in a log folder."""

import contextlib
import errno
import os
import socket
import sys
import weakref
from pathlib import Path

from bridge.errors import StorageError


class FolderLock:
    """Held by the process, not by its children, and released by the system however it ends."""

    def __init__(self, file: Path, logdir: object) -> None:
        self._file = file
        self._descriptor: int | None = None
        _open_locks.add(self)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:
            return  # a run that only reads needs none, and the first write will say what is wrong
        try:
            _lock(self._descriptor)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                return  # the file system has no locks
            self.close()
            raise StorageError(
                f"another run is writing to this folder{_holder(file)}",
                where=logdir,
                fix="wait until it ends, or choose another logdir",
            ) from None
        with contextlib.suppress(OSError):
            os.ftruncate(self._descriptor, 0)
            os.write(self._descriptor, f"process {os.getpid()} on {socket.gethostname()}".encode())

    @property
    def is_deleted(self) -> bool:
        """A script may empty its logdir between two trainings."""
        return self._descriptor is not None and not self._file.exists()

    def release(self) -> None:
        """Closing alone would leave it locked while a child that was just forked has its copy."""
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                _unlock(self._descriptor)
        self.close()

    def close(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None


_open_locks: weakref.WeakSet[FolderLock] = weakref.WeakSet()


def _close_in_child() -> None:
    """A loader's workers outlive a run that is killed."""
    for lock in _open_locks:
        lock.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # `lockf` would end as soon as the script reads the file, say to back the folder up.
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _unlock(descriptor: int) -> None:
    if sys.platform != "win32":  # which has no fork
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_UN)


def _holder(file: Path) -> str:
    with contextlib.suppress(OSError):
        if text := file.read_text(errors="replace"):
            return f" ({text})"
    return ""
