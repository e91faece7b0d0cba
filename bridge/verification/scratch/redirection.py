"""Redirects every change that Python makes to a file into a mirror, for the rest of the process.

The file functions get the mirror's path in place of a real one. An audit hook, which no way of
calling them avoids, then has the mirror copy that path, and refuses what still leads outside.
"""

import builtins
import contextlib
import errno
import functools
import io
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from bridge.verification.scratch.mirror import Mirror

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_READERS = ("stat", "lstat", "access", "readlink", "chdir")
_CHANGERS = ("mkdir", "remove", "unlink", "rmdir", "chmod", "chown", "utime", "truncate")
# Audit events, with the positions of each path and of its `dir_fd`.
_ENTRY_CHANGES = {
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(1, 3)],
    "os.symlink": [(1, 2)],
}
_FILE_CHANGES: dict[str, list[tuple[int, Any]]] = {
    "open": [(0, None)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.link": [(0, 2)],
    "os.setxattr": [(0, None)],
    "os.truncate": [(0, None)],
    "os.utime": [(0, 3)],
    "shutil.rmtree": [(0, None)],
}

Route = Callable[[str], str]


class Redirection:
    """`scratch` is the folder that holds the mirror. Anything in it may be changed."""

    def __init__(self, mirror: Mirror, scratch: Path) -> None:
        self.mirror, self._root = mirror, str(mirror.root)
        self._scratch = os.path.join(scratch.resolve(), "")
        self._thread = threading.local()
        self.changed: set[str] = set()
        """The real paths that are now read from the mirror."""
        self._changed_folders: set[str] = set()

    def install(self) -> None:
        for name in _READERS:
            self._route(os, name, {(0, "path"): self._to_read})
        for name in ("listdir", "scandir"):
            self._route(os, name, {(0, "path"): self._to_list})
        for name in _CHANGERS:
            self._route(os, name, {(0, "path"): self._to_change})
        for name in ("rename", "replace", "link"):
            self._route(os, name, {(0, "src"): self._to_change, (1, "dst"): self._to_change})
        self._route(os, "symlink", {(1, "dst"): self._to_change})
        self._route(shutil, "rmtree", {(0, "path"): self._to_change})
        self._route_opening()
        # These hand their path to compiled code.
        for owner in (torch, torch.serialization, torch.jit, torch.jit.ScriptModule):
            self._route(owner, "save", {(1, "f"): self._to_replace})
        for owner in (torch, torch.jit):
            self._route(owner, "load", {(0, "f"): self._to_read})
        sys.addaudithook(self._audit)

    def show_originals(self) -> None:
        """Read the real files again. Changes still go to the mirror."""
        self.changed.clear()
        self._changed_folders.clear()

    # Paths

    def _to_change(self, path: str) -> str:
        whole = os.path.join(os.getcwd(), path)
        if self._is_writable(whole):
            return path
        parent = os.path.normpath(os.path.dirname(whole))
        if os.path.isdir(parent) and not os.path.lexists(self._root + parent):
            os.makedirs(self._root + parent, exist_ok=True)  # a log folder that was left out
        return self._root + whole

    def _to_replace(self, path: str) -> str:
        path = self._to_change(path)
        self._prepare("open", (path, "w", os.O_WRONLY | os.O_TRUNC))
        return path

    def _to_read(self, path: str) -> str:
        if not self.changed:
            return path
        whole = folder = os.path.abspath(path)
        while folder not in self.changed:
            if folder == (folder := os.path.dirname(folder)):
                return path
        return self._root + whole

    def _to_list(self, path: str) -> str:
        whole = os.path.abspath(path)
        return self._root + whole if whole in self._changed_folders else self._to_read(path)

    def _is_writable(self, path: str) -> bool:
        is_system = path.startswith(("/dev/", "/proc/", "/sys/"))
        is_stored = path.startswith("/dev/shm/")
        return os.path.join(path, "").startswith(self._scratch) or (is_system and not is_stored)

    # The file functions

    def _route(self, owner: Any, name: str, routes: dict[tuple[int, str], Route]) -> None:
        function = getattr(owner, name)

        @functools.wraps(function)
        def routed(*arguments: Any, **keywords: Any) -> Any:
            given = list(arguments)
            if all(value is None for key, value in keywords.items() if key.endswith("dir_fd")):
                for (position, keyword), route in routes.items():
                    if position < len(given):
                        given[position] = self._routed(given[position], route)
                    elif keyword in keywords:
                        keywords[keyword] = self._routed(keywords[keyword], route)
            return function(*given, **keywords)

        setattr(owner, name, routed)

    def _route_opening(self) -> None:
        open_file, open_descriptor = io.open, os.open

        @functools.wraps(open_file)
        def routed_open(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
            route = self._to_read if set(mode).isdisjoint("wax+") else self._to_change
            return open_file(self._routed(file, route), mode, *arguments, **keywords)

        @functools.wraps(open_descriptor)
        def routed_os_open(path: Any, flags: int, *arguments: Any, **keywords: Any) -> int:
            if keywords.get("dir_fd") is None:
                path = self._routed(path, self._to_change if flags & _WRITING else self._to_read)
            return open_descriptor(path, flags, *arguments, **keywords)

        vars(builtins)["open"] = vars(io)["open"] = routed_open
        vars(os)["open"] = routed_os_open

    def _routed(self, path: Any, route: Route) -> Any:
        if self._is_busy or not isinstance(path, str | bytes | os.PathLike):
            return path
        with self._busy():
            routed = route(text := os.fsdecode(path))
        if routed == text or not text:
            return path
        return os.fsencode(routed) if isinstance(path, bytes) else routed

    @property
    def _is_busy(self) -> bool:
        return getattr(self._thread, "is_busy", False)

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        """Our own calls of the file functions are left alone."""
        self._thread.is_busy = True
        try:
            yield
        finally:
            self._thread.is_busy = False

    # The audit hook

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_change = event in _ENTRY_CHANGES or event in _FILE_CHANGES
        if is_change and not self._is_busy and (event != "open" or arguments[2] & _WRITING):
            with self._busy():
                self._prepare(event, arguments)

    def _prepare(self, event: str, arguments: tuple[Any, ...]) -> None:
        for path in _paths(arguments, _FILE_CHANGES.get(event, [])):
            is_emptied = event == "open" and arguments[2] & os.O_TRUNC
            self.mirror.materialize(path, keep_content=not is_emptied)
            self._admit(path, Path(os.path.realpath(path)))
        for path in _paths(arguments, _ENTRY_CHANGES.get(event, [])):
            is_needless = event == "os.mkdir" and os.path.isdir(path)
            self.mirror.materialize(
                path if is_needless else path.parent
            )  # compiled code may write next
            if not is_needless:
                self._admit(path, Path(os.path.realpath(path.parent), path.name))

    def _admit(self, spelled: Path, real: Path) -> None:
        if not self._is_writable(str(real)) and not (real.is_char_device() or real.is_fifo()):
            problem = "bridge lets no project change a file while it is migrated or verified"
            raise PermissionError(errno.EACCES, problem, str(real))
        for path in (Path(os.path.normpath(spelled)), real):
            if path.is_relative_to(self.mirror.root):
                original = self.mirror.original(path)
                self.changed.add(str(original))
                self._changed_folders.add(str(original.parent))


def _paths(arguments: tuple[Any, ...], positions: list[tuple[int, Any]]) -> Iterator[Path]:
    for position, of_folder in positions:
        path, folder = arguments[position], None if of_folder is None else arguments[of_folder]
        if isinstance(path, int):
            continue
        if folder in (None, -1):
            yield Path(os.fsdecode(path)).absolute()
        elif os.path.islink(descriptor := f"/proc/self/fd/{folder}"):
            yield Path(os.readlink(descriptor), os.fsdecode(path))
