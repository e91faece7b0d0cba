"""An undo log of the changes to a run's files since its last saved state."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bridge.base.files import reporting_write_errors
from bridge.runtime.checkpoints.linking import link_or_copy


class Journal:
    """One line per file, written before its first change: its size, and its backup's name."""

    def __init__(self, folder: Path, logdir: Path) -> None:
        self.folder, self._logdir = folder, logdir
        self._file = folder / "journal.jsonl"
        self._entries: dict[str, dict[str, Any]] = {}
        with contextlib.suppress(FileNotFoundError):
            for line in self._file.read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # a partial line: the change never began
                    entry = json.loads(line)
                    self._entries[entry["path"]] = entry

    def note(self, path: str, appends: bool) -> None:
        name = os.path.relpath(path, self._logdir)
        entry = self._entries.get(name)
        if entry is not None and (appends or entry["kept"] or entry["size"] is None):
            return
        with reporting_write_errors(path):
            size = os.path.getsize(path) if os.path.isfile(path) else None
            entry = {"path": name, "size": size, "kept": None, **(entry or {})}
            self.folder.mkdir(parents=True, exist_ok=True)
            if size is not None and not appends:
                entry["kept"] = os.urandom(8).hex()
                link_or_copy(Path(path), self.folder / entry["kept"])
            with self._file.open("a", encoding="ascii") as lines:
                lines.write(f"\n{json.dumps(entry)}")
        self._entries[name] = entry

    def has_made(self, path: str) -> bool:
        entry = self._entries.get(os.path.relpath(path, self._logdir))
        return entry is not None and entry["size"] is None

    def undo(self, is_run_file: Callable[[str], bool]) -> None:
        """Can be repeated from the start if it is interrupted."""
        for name, entry in self._entries.items():
            path = Path(os.path.normpath(self._logdir / name))
            if is_run_file(str(path)):
                with reporting_write_errors(path):
                    self._put_back(path, entry["size"], entry["kept"])
        self._entries.clear()
        self.discard()

    def _put_back(self, path: Path, size: int | None, kept: str | None) -> None:
        if size is None:
            return path.unlink(missing_ok=True)
        if kept and (source := self.folder / Path(kept).name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, path)
        if path.exists() and path.stat().st_size > size:
            os.truncate(path, size)

    def discard(self) -> None:
        self._file.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
