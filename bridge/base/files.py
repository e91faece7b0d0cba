"""Atomic file writes: a file is either complete under its name, or absent."""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from bridge.base.ranks import is_main_process
from bridge.errors import StorageError
from bridge.settings import run_settings

_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_cleaned_folders: set[Path] = set()


def before_change(path: str | os.PathLike[str], appends: bool = False) -> None:
    if run_settings.before_file_change is not None:
        run_settings.before_file_change(os.path.abspath(path), appends)


@contextlib.contextmanager
def reporting_write_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(
            f"cannot be written: {error.strerror or error}",
            where=path,
            fix="make room, or choose a folder that you can write to",
        ) from error


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a new file beside `path`, which replaces it once it is complete and on the disk."""
    target = Path(path)
    with reporting_write_errors(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        # A folder is cleaned only once, since it may hold many files.
        if (folder := target.parent.absolute()) not in _cleaned_folders:
            _cleaned_folders.add(folder)
            remove_leftovers(folder)
        with _partial_file(target.parent) as partial:
            with partial.open("wb") as stream:
                try:
                    yield stream
                except RuntimeError as error:
                    # torch hides a failed write behind a failure to close its archive.
                    if isinstance(error.__context__, OSError):
                        raise error.__context__ from None
                    raise
                stream.flush()
                os.fsync(stream.fileno())
            before_change(target)
            os.replace(partial, target)


class _Tee:
    def __init__(self, streams: list[IO[bytes]]) -> None:
        self._streams = streams

    def write(self, content: bytes) -> None:
        for stream in self._streams:
            stream.write(content)

    def flush(self) -> None:
        for stream in self._streams:
            stream.flush()


@contextlib.contextmanager
def replacing_all(paths: Sequence[str | os.PathLike[str]]) -> Iterator[Any]:
    """Open one stream that replaces several files, which are synced together and renamed in order.

    They are not links to one file, since a script may write to one of them in place.
    """
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(replacing(path)) for path in reversed(paths)]
        yield (tee := _Tee(streams))
        if len(streams) > 1:
            tee.flush()
            with ThreadPoolExecutor(len(streams)) as threads:
                list(threads.map(os.fsync, [stream.fileno() for stream in streams]))


@contextlib.contextmanager
def _partial_file(folder: Path) -> Iterator[Path]:
    """Create an empty file under a hidden name, locked for as long as its writer lives."""
    while True:
        partial = folder / f".{uuid.uuid4().hex}.partial"
        try:
            with partial.open("xb") as held:
                if not _lock(held, wait=True):
                    held.close()  # Windows renames no open file
                if partial.exists():  # otherwise it was deleted as a leftover before the lock
                    yield partial
                    return
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()


def _lock(file: IO[bytes], wait: bool) -> bool:
    """Lock a file. Return False if another process holds the lock, or locks are not supported."""
    try:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except (ImportError, OSError):
        return False
    return True


def remove_leftovers(folder: Path) -> None:
    """Delete the partial files whose writer was killed."""
    with contextlib.suppress(OSError):
        for name in filter(_PARTIAL.fullmatch, os.listdir(folder)):
            with contextlib.suppress(OSError), (folder / name).open("r+b") as file:
                if _lock(file, wait=False):
                    (folder / name).unlink()


def sync_folder(folder: Path) -> None:
    """Sync a folder's entries to the disk, where the file system supports it."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def append(path: str | os.PathLike[str], content: bytes) -> None:
    """Add to the end of a file: all of `content`, or nothing."""
    before_change(path, appends=True)
    with reporting_write_errors(path), open(path, "ab", buffering=0) as file:
        size = file.tell()
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            with contextlib.suppress(OSError):
                file.truncate(size)
            raise


def make_folder(path: str | os.PathLike[str]) -> None:
    with reporting_write_errors(path):
        os.makedirs(path, exist_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write one of a run's files, on rank 0 only."""
    if not is_main_process():
        return
    with replacing(path) as stream:
        stream.write(text.encode("utf-8", "backslashreplace"))


def write_json(path: str | os.PathLike[str], content: Any) -> None:
    """Write JSON, with tensors and arrays as numbers, and other objects as their text."""
    write_text(
        path, json.dumps(_with_text_keys(content), indent=2, ensure_ascii=False, default=_plain)
    )


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key if isinstance(key, str | int | float | None) else str(key): _with_text_keys(item)
            for key, item in value.items()
        }
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
