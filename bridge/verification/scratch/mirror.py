"""A scratch folder that looks like the whole file system, and takes the writes meant for it.

`/a/b` is at `ROOT/a/b`, so `../data` and paths from `__file__` lead where they did. Everything
starts as a link, and is replaced by a copy before it is changed.
"""

import contextlib
import ctypes
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_SMALL_FILE_BYTES = 2**20
_SMALL_FOLDER_ENTRIES = 200
_MOST_BYTES, _MOST_ENTRIES = 64 * 2**20, 3000
_SUBSTITUTE = ".bridge-substitute"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class Mirror:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.root.mkdir(parents=True)
        _link_entries(Path(self.root.anchor), self.root)

    def place(self, original: Path) -> Path:
        """Where an absolute path is in the mirror."""
        return self.root / original.relative_to(original.anchor)

    def original(self, path: Path) -> Path:
        """What an absolute path stands for. One outside the mirror stands for itself."""
        is_inside = path.is_relative_to(self.root)
        return Path(self.root.anchor, path.relative_to(self.root)) if is_inside else path

    def materialize(self, path: Path, keep_content: bool = True) -> None:
        """Replace each link on the way to a path, so that writing there changes no original."""
        self._materialize_path(path, keep_content, self._locked)

    def _materialize_path(self, path: Path, keep_content: bool, lock: Callable[[], Any]) -> None:
        # This runs on every write, and text is several times faster than a Path.
        inside, (reached, *parts) = os.path.join(self.root, ""), path.parts or ("",)
        for part in parts:
            reached = os.path.dirname(reached) if part == ".." else os.path.join(reached, part)
            if reached.startswith(inside) and os.path.islink(reached):
                with lock():
                    reached = str(self._materialize_link(Path(reached), keep_content))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Loader workers may all come to the same link at once."""
        import fcntl

        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _materialize_link(self, link: Path, keep_content: bool) -> Path:
        """Replace one link by a copy, and return the path at which to go on."""
        original = Path(os.path.realpath(link))
        if original.is_relative_to(self.root):
            return original
        substitute, target = link.with_name(_SUBSTITUTE), self.place(original)
        is_users_link = os.path.islink(link.parent / os.readlink(link))
        if is_users_link and target.exists():  # it stays one, so that both names see a change
            self._materialize_path(target, keep_content, contextlib.nullcontext)
            substitute.symlink_to(target)
            substitute.replace(link)
            return target
        if original.is_dir():
            substitute.mkdir()
            _link_entries(original, substitute)
            _replace_by_folder(link, substitute)
        elif original.is_file():
            substitute.touch()
            if keep_content:
                shutil.copyfile(original, substitute)
            substitute.chmod(original.stat().st_mode | 0o200)
            substitute.replace(link)
        elif not original.exists():  # a device stays what it is
            link.unlink()
        return link

    def leave_out(self, original: Path) -> None:
        path = self.place(original)
        self.materialize(path.parent)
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
            self.materialize(folder := waiting.popleft())
            for path in sorted(folder.iterdir()):
                entries += 1
                with contextlib.suppress(OSError):  # what cannot be read stays a link
                    if path.is_dir() and self._is_small_folder(path):
                        waiting.append(path)
                    elif path.is_file() and (length := path.stat().st_size) <= _SMALL_FILE_BYTES:
                        size += length
                        if size <= _MOST_BYTES and os.access(path, os.R_OK):
                            self.materialize(path)

    def _is_small_folder(self, path: Path) -> bool:
        if path.name.startswith(".") or (path / "pyvenv.cfg").exists():
            return False
        if path.is_symlink() and self.root.is_relative_to(path.resolve()):
            return False
        return len(os.listdir(path)) <= _SMALL_FOLDER_ENTRIES

    def file_states(self) -> dict[Path, tuple[int, ...]]:
        """The state of each folder and file that is no link, by its original's path."""
        found: dict[Path, tuple[int, ...]] = {}
        for folder, _, files in os.walk(self.root):
            for path in (Path(folder), *(Path(folder, name) for name in files)):
                if not path.is_symlink():
                    status = path.stat()
                    found[self.original(path)] = status.st_ino, status.st_size, status.st_mtime_ns
        return found


def _replace_by_folder(link: Path, folder: Path) -> None:
    """In one step where the system has one, since other workers may be reading through the link."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = _AT_FDCWD, bytes(folder), _AT_FDCWD, bytes(link)
    if exchange is not None and exchange(*paths, _RENAME_EXCHANGE) == 0:
        folder.unlink()
    else:
        link.unlink()
        folder.rename(link)


def _link_entries(original: Path, folder: Path) -> None:
    with contextlib.suppress(PermissionError):
        for name in os.listdir(original):
            (folder / name).symlink_to(original / name)
    # A folder that may be entered but not listed still leads to the working folder.
    if (here := Path.cwd()) != original and here.is_relative_to(original):
        name = here.relative_to(original).parts[0]
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(original / name)
