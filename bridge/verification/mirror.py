"""A scratch folder that looks like the whole file system, and takes the writes meant for it.

`/a/b` is at `ROOT/a/b`, so `../data` and paths from `__file__` lead where they did. Everything
starts as a link, and is replaced by a copy before it is changed.
"""

import contextlib
import os
import shutil
import sys
import threading
from collections import deque
from pathlib import Path
from typing import Any

_SMALL_FILE_BYTES = 2**20
_SMALL_FOLDER_ENTRIES = 200
_MOST_BYTES, _MOST_ENTRIES = 64 * 2**20, 3000
_CHECKPOINT_SUFFIXES = (".pth", ".ckpt")
_WRITING = os.O_WRONLY | os.O_RDWR
# Audit events that change a folder: the positions of each path, and of its `dir_fd`.
_FOLDER_CHANGES = {
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(1, 3)],
    "os.symlink": [(1, 2)],
}


class Mirror:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.root.mkdir(parents=True)
        _link_entries(Path(self.root.anchor), self.root)

    def place(self, original: Path) -> Path:
        """Where an absolute path is in the mirror."""
        return self.root / original.relative_to(original.anchor)

    def own(self, path: Path, keep_content: bool = True) -> None:
        """Replace each link on the way to a path, so that writing there changes no original."""
        # This runs on every write, and text is several times faster than a Path.
        inside, (reached, *parts) = os.path.join(self.root, ""), path.parts or ("",)
        for part in parts:
            reached = os.path.dirname(reached) if part == ".." else os.path.join(reached, part)
            if reached.startswith(inside) and os.path.islink(reached):
                reached = str(self._own_link(Path(reached), keep_content))

    def _own_link(self, link: Path, keep_content: bool) -> Path:
        """Returns where the way goes on."""
        original = Path(os.path.realpath(link))
        if original.is_relative_to(self.root):
            return original
        if original.is_dir():
            link.unlink()
            link.mkdir()
            _link_entries(original, link)
        elif original.is_file() or not original.exists():  # a device stays what it is
            link.unlink()
            if keep_content and original.exists():
                shutil.copyfile(original, link)
                link.chmod(original.stat().st_mode | 0o200)
        return link

    def leave_out(self, original: Path) -> None:
        path = self.place(original)
        self.own(path.parent)
        if path.is_symlink():
            path.unlink()
        elif path.is_dir():
            shutil.rmtree(path)

    def copy_in(self, original: Path) -> None:
        """Bring back a file, or as a link a folder, even from one that was left out."""
        path = self.place(original)
        self.leave_out(original)
        path.parent.mkdir(parents=True, exist_ok=True)
        if original.is_dir():
            path.symlink_to(original)
        else:
            shutil.copyfile(original, path)

    def copy_small_files(self, original: Path) -> None:
        """Copies keep `Path(__file__).resolve()`, and writes by compiled code, in the mirror."""
        waiting, entries, size = deque([self.place(original)]), 0, 0
        while waiting and entries < _MOST_ENTRIES:
            self.own(folder := waiting.popleft())
            for path in sorted(folder.iterdir()):
                entries += 1
                with contextlib.suppress(OSError):  # what cannot be read stays a link
                    if path.is_dir() and self._is_small_folder(path):
                        waiting.append(path)
                    elif path.is_file() and (length := path.stat().st_size) <= _SMALL_FILE_BYTES:
                        size += length
                        if size <= _MOST_BYTES and os.access(path, os.R_OK):
                            self.own(path)

    def _is_small_folder(self, path: Path) -> bool:
        if path.name.startswith(".") or (path / "pyvenv.cfg").exists():
            return False
        if path.is_symlink() and self.root.is_relative_to(path.resolve()):
            return False
        return len(os.listdir(path)) <= _SMALL_FOLDER_ENTRIES

    def copy_on_write(self) -> None:
        """For the rest of this process, `own` whatever Python is about to change."""
        busy = threading.local()

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            is_change = event in _FOLDER_CHANGES or event in ("open", "shutil.rmtree")
            if is_change and not getattr(busy, "is_set", False):
                busy.is_set = True
                try:
                    self._prepare_for(event, arguments)
                finally:
                    busy.is_set = False

        sys.addaudithook(audit)

    def _prepare_for(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _FOLDER_CHANGES:
            for position, descriptor in _FOLDER_CHANGES[event]:
                path = _absolute(arguments[position])
                if path.is_absolute() and arguments[descriptor] in (None, -1):
                    self.own(path.parent)
                    if path.suffix in _CHECKPOINT_SUFFIXES:
                        self._protect_checkpoint(path.parent.resolve() / path.name)
        elif isinstance(arguments[0], int):
            return
        elif event == "shutil.rmtree":
            self.own(_absolute(arguments[0]))
        elif arguments[2] & _WRITING:
            path = _absolute(arguments[0])
            self.own(path, keep_content=not arguments[2] & os.O_TRUNC)
            self._protect_checkpoint(path.resolve())

    def _protect_checkpoint(self, path: Path) -> None:
        """An absolute path in the project's code leads past the mirror."""
        is_outside = not path.is_relative_to(self.root)
        if is_outside and path.suffix in _CHECKPOINT_SUFFIXES and path.is_file():
            raise RuntimeError(
                f"verify will not replace the checkpoint {path}: "
                "name its folder in the config, or by a relative path"
            )


def _absolute(path: Any) -> Path:
    return Path(os.fsdecode(path)).absolute()


def _link_entries(original: Path, folder: Path) -> None:
    with contextlib.suppress(PermissionError):
        for name in os.listdir(original):
            (folder / name).symlink_to(original / name)
    # A folder that may be entered but not listed still leads to the working folder.
    if (here := Path.cwd()) != original and here.is_relative_to(original):
        name = here.relative_to(original).parts[0]
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(original / name)
